// Dinic's maximum flow, with no recursion, since a path can be as long as a program.
#include "prim/passes/min_cut.h"

#include <math.h>

#include "base/cancel.h"

sp_cut_graph sp_new_cut_graph(sp_arena *arena, int vertex_count) {
  sp_cut_graph graph = {arena, vertex_count, SP_NEW(arena, int, vertex_count)};
  for (int i = 0; i < vertex_count; i++) graph.first_edge[i] = -1;
  return graph;
}

static void add_edge(sp_cut_graph *graph, int from, int to, double room) {
  SP_PUSH(graph->arena, &graph->edges, (sp_cut_edge){to, graph->first_edge[from], room});
  graph->first_edge[from] = graph->edges.count - 1;
}

void sp_add_cut_edge(sp_cut_graph *graph, int from, int to, double cost) {
  add_edge(graph, from, to, cost);
  add_edge(graph, to, from, 0);
}

typedef struct {
  sp_cut_graph *graph;
  int *distance;  // To the sink, along edges with room, or -1.
  int *untried;   // The first edge of each vertex that may still lead to the sink.
  int *work;      // A queue of vertices, or a path of edges.
} search;

static void measure_distances(search *s) {
  const sp_cut_edge *edges = s->graph->edges.items;
  for (int i = 0; i < s->graph->vertex_count; i++) {
    s->distance[i] = -1;
    s->untried[i] = s->graph->first_edge[i];
  }
  s->distance[SP_CUT_SINK] = 0;
  s->work[0] = SP_CUT_SINK;
  for (int next = 0, count = 1; next < count; next++) {
    int vertex = s->work[next];
    for (int e = s->graph->first_edge[vertex]; e >= 0; e = edges[e].next) {
      if (edges[e ^ 1].room <= 0 || s->distance[edges[e].to] >= 0) continue;
      s->distance[edges[e].to] = s->distance[vertex] + 1;
      s->work[count++] = edges[e].to;
    }
  }
}

static void fill_path(sp_cut_edge *edges, const int *path, int length) {
  double flow = INFINITY;
  for (int i = 0; i < length; i++) flow = fmin(flow, edges[path[i]].room);
  for (int i = 0; i < length; i++) {
    edges[path[i]].room -= flow;
    edges[path[i] ^ 1].room += flow;
  }
}

// Returns false once no shortest path has room.
static bool fill_a_shortest_path(search *s) {
  sp_cut_edge *edges = s->graph->edges.items;
  int length = 0;
  for (int vertex = SP_CUT_SOURCE; vertex != SP_CUT_SINK;) {
    int e = s->untried[vertex];
    if (e < 0 && !length) return false;
    if (e < 0) {
      s->distance[vertex] = -1;
      vertex = edges[s->work[--length] ^ 1].to;
    } else if (edges[e].room > 0 && s->distance[edges[e].to] == s->distance[vertex] - 1) {
      s->work[length++] = e;
      vertex = edges[e].to;
    } else {
      s->untried[vertex] = edges[e].next;
    }
  }
  fill_path(edges, s->work, length);
  return true;
}

bool *sp_min_cut(sp_cut_graph *graph) {
  sp_arena *arena = graph->arena;
  int count = graph->vertex_count;
  search s = {graph, SP_NEW(arena, int, count), SP_NEW(arena, int, count),
              SP_NEW(arena, int, count)};
  for (measure_distances(&s); s.distance[SP_CUT_SOURCE] >= 0; measure_distances(&s)) {
    while (fill_a_shortest_path(&s)) sp_stop_if_cancelled(arena->context);
  }
  bool *reaches_sink = SP_NEW(arena, bool, count);
  for (int i = 0; i < count; i++) reaches_sink[i] = s.distance[i] >= 0;
  return reaches_sink;
}
