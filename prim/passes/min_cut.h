// The least cut of a directed graph between two of its vertices.
#pragma once

#include "base/arena.h"

enum { SP_CUT_SOURCE, SP_CUT_SINK, SP_CUT_FIRST_VERTEX };

typedef struct {
  int to, next;  // `next` is the next edge from the same vertex, or -1.
  double room;   // For more flow.
} sp_cut_edge;

typedef struct {
  sp_arena *arena;
  int vertex_count;
  int *first_edge;              // By vertex.
  SP_ARRAY(sp_cut_edge) edges;  // Edge i ^ 1 is the reverse of edge i.
} sp_cut_graph;

sp_cut_graph sp_new_cut_graph(sp_arena *arena, int vertex_count);
// The cost may be INFINITY, but each path from the source to the sink needs a finite one.
void sp_add_cut_edge(sp_cut_graph *graph, int from, int to, double cost);
// Whether each vertex is on the sink's side. Of equal cuts it gives the one nearest to the sink.
bool *sp_min_cut(sp_cut_graph *graph);
