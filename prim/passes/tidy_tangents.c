// A gradient rule that is run backward spells out each broadcast, subtracts by adding a negation,
// and selects by adding two halves. This pass writes those as a forward rule would.
#include "prim/passes/passes.h"

// Whether each dim of x is 1 or the dim that it lines up with in `shape`, from the right.
static bool plainly_broadcasts(sp_value x, sp_value to) {
  for (int axis = -x->rank; axis < 0; axis++) {
    if (!sp_dim_is(sp_size(x, axis), 1) && !sp_same_dim(sp_size(x, axis), sp_size(to, axis)))
      return false;
  }
  return true;
}

static bool only_adds_leading_axes(sp_value from, sp_value to) {
  return from->rank < to->rank && plainly_broadcasts(from, to) &&
         sp_same_dim(sp_numel(from), sp_numel(to)) && sp_dim_is(sp_size(to, 0), 1);
}

static sp_value before_broadcast(sp_value x, void *unused) {
  sp_primitive op = sp_primitive_of(x->node);
  if (op != SP_OP_EXPAND && op != SP_OP_RESHAPE) return x;
  sp_value source = x->node->operands.items[0];
  bool is_broadcast =
      op == SP_OP_EXPAND ? plainly_broadcasts(source, x) : only_adds_leading_axes(source, x);
  return is_broadcast ? before_broadcast(source, NULL) : x;
}

// A matmul broadcasts its leading axes only.
static sp_value before_batch_broadcast(sp_value x, void *unused) {
  sp_value source = before_broadcast(x, NULL);
  bool has_matrix = source->rank >= 2 && sp_same_dim(sp_size(source, -1), sp_size(x, -1)) &&
                    sp_same_dim(sp_size(source, -2), sp_size(x, -2));
  return has_matrix ? source : x;
}

static bool is_literal(sp_value x, double number) {
  return x->data && !x->rank &&
         sp_load_real(&(sp_tensor){x->dtype, .data = (void *)x->data}, 0) == number;
}

// The operands of the node that made x, if that is a call of `op`.
static const sp_value *made_by(sp_value x, sp_primitive op) {
  return sp_primitive_of(x->node) == op ? x->node->operands.items : NULL;
}

static sp_value shorter_sum(sp_value x, sp_value y) {
  const sp_value *product = made_by(y, SP_OP_MUL);
  if (product && is_literal(product[1], -1)) return sp_sub(x, product[0]);
  const sp_value *a = made_by(x, SP_OP_WHERE), *b = made_by(y, SP_OP_WHERE);
  if (a && b && a[0] == b[0] && is_literal(a[2], 0) && is_literal(b[1], 0))
    return sp_where(a[0], a[1], b[2]);
  return NULL;
}

static sp_value shorter_reshape(const sp_call *call, sp_shape shape) {
  const sp_node *sum = call->operands.items[0]->node;
  if (sp_primitive_of(sum) != SP_OP_SUM) return NULL;
  sp_value x = sum->operands.items[0], total = sp_sum(x, sp_axes_attr(sum, "axis", x->rank), false);
  return sp_has_shape(total, shape) ? total : NULL;
}

// Something that broadcasts to the node's result, or NULL to leave the node as it is.
static sp_value shorter(sp_replay *r, const sp_node *node, sp_shape shape) {
  sp_primitive op = sp_primitive_of(node);
  sp_call call = sp_make_call(r->to, node->op, sp_replay_args(r, node));
  if (op == SP_OP_RESHAPE) return shorter_reshape(&call, shape);
  sp_arg *args =
      sp_map_operands(&call, op == SP_OP_MATMUL ? before_batch_broadcast : before_broadcast, NULL);
  sp_value sum = op == SP_OP_ADD ? shorter_sum(args[0].as.value, args[1].as.value) : NULL;
  if (op == SP_OP_ADD && !sum) sum = shorter_sum(args[1].as.value, args[0].as.value);
  return sum ? sum : sp_apply_bound(r->to, node->op, args).items[0];
}

static bool tidy(sp_replay *r, const sp_node *node) {
  sp_primitive op = sp_primitive_of(node);
  if (op != SP_OP_RESHAPE && op != SP_OP_MATMUL && sp_primitives[op].kind != SP_KIND_ELEMENTWISE)
    return false;
  sp_value old = node->results.items[0];
  sp_shape shape = sp_replay_type(r, old).shape;
  r->to->origin = node->origin;
  r->to->origin.op = sp_arena_string(&r->to->arena, node->origin.op);
  sp_value value = shorter(r, node, shape);
  if (!value) return false;
  r->values[old->id] = sp_expand(value, shape);
  sp_name_value(r->values[old->id], old->name);
  return true;
}

void sp_tidy_tangents(sp_replay *r) {
  const bool *is_primal = sp_find_ancestors(r->arena, r->from, *(const int *)r->data);
  sp_replay_parameters(r);
  sp_nodes nodes = sp_live_nodes(r->from);
  for (int i = 0; i < nodes.count; i++) {
    const sp_node *node = nodes.items[i];
    bool stays = node->results.count != 1 || is_primal[node->results.items[0]->id];
    if (stays || !tidy(r, node)) sp_replay_node(r, node);
  }
  sp_replay_results(r);
}
