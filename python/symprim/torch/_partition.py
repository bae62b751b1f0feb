"""Cuts a joint graph into its forward and backward halves. What crosses the cut is stored.

PyTorch's partitioner finds the cheapest cut. The rewrites before it tell it what symprim's rules need.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch._functorch import config
from torch.fx import Graph, GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from ._layout import layout_of
from ._rules import name_of
from ._translation import STORED_ORDER, is_view, recorded, root_of, why_unsupported

aten = torch.ops.aten

# With fewer, lowering leaves a convolution's channels before its pixels.
_VECTOR_OF_CHANNELS = 16
# How many cheap ops may lie between a product and its softmax, such as a scale, a bias and a mask.
_LONGEST_PATH = 12


def _is(node: object, *names: str) -> bool:
    return isinstance(node, Node) and node.op == "call_function" and name_of(node.target) in names


def _has_tag(node: Node, tag: torch.Tag) -> bool:
    return tag in getattr(node.target, "tags", ())


def _item(node: Node, index: int) -> Node | None:
    return next((user for user in node.users if user.target is operator.getitem and user.args[1] == index), None)


def _replace(node: Node, after: Node, target: Any, *arguments: Any) -> None:
    with node.graph.inserting_after(after):
        new = node.graph.call_function(target, arguments)
    new.meta = node.meta
    node.replace_all_uses_with(new)


# ---- Rewrites


def _simplify_views(graph: Graph) -> None:
    """The partitioner sees through only some views, and would store the others."""
    for node in graph.nodes:
        if _is(node, "detach", "alias"):
            node.replace_all_uses_with(node.args[0], lambda user: user.op != "output")
        elif _is(node, "_unsafe_view"):
            node.target = aten.view.default
        elif _is(node, "transpose.int") and recorded(node).dim() and why_unsupported(node) is None:
            x, first, second = node.args
            order = list(range(recorded(node).dim()))
            order[first], order[second] = order[second], order[first]
            node.target, node.args = aten.permute.default, (x, order)


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor, reduction: int, ignored: int) -> Any:
    return aten.cross_entropy_loss(logits, labels, None, reduction, ignored)


def cross_entropy_backward(logits: torch.Tensor, labels: torch.Tensor, reduction: int, ignored: int, dy: Any) -> Any:
    return torch.func.vjp(lambda x: cross_entropy(x, labels, reduction, ignored), logits)[1](dy)[0]


def _logits_of(node: Node, weight: Node | None) -> Node | None:
    """If the node is the log_softmax of a matrix's rows, and its loss has no weights."""
    is_rows = _is(node, "_log_softmax") and recorded(node).dim() == 2 and node.args[1] in (1, -1)
    return node.args[0] if is_rows and weight is None and not node.args[2] else None


def _join_cross_entropy(graph: Graph) -> None:
    """So that the logits are stored, which a model usually returns too, and not their log_softmax."""
    for node in graph.nodes:
        if _is(node, "nll_loss_forward") and (loss := _item(node, 0)):
            x, labels, weight, *options = node.args
            if logits := _logits_of(x, weight):
                _replace(loss, loss, cross_entropy, logits, labels, *options)
        elif _is(node, "_log_softmax_backward_data") and _is(node.args[0], "nll_loss_backward"):
            dy, x, labels, weight, reduction, ignored, _ = node.args[0].args
            if x is node.args[1] and (logits := _logits_of(x, weight)):
                _replace(node, node, cross_entropy_backward, logits, labels, reduction, ignored, dy)


def _unread_places(node: Node) -> tuple[int, ...]:
    """Of the arguments that an ATen gradient takes, and whose rule does without them."""
    if _is(node, "native_batch_norm_backward"):
        return (3, 4) if node.args[7] else (5, 6)
    if _is(node, "_scaled_dot_product_flash_attention_for_cpu_backward"):
        return 4, 5
    if _is(node, "max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward"):
        pool = node.args[7].args[0] if node.args[7].target is operator.getitem else None
        is_own = pool and _is(pool, name_of(node.target).removesuffix("_backward")) and pool.args[0] is node.args[1]
        return (7,) if is_own else ()
    return ()


def _drop_unread_arguments(graph: Graph) -> None:
    for node in graph.nodes:
        for place in _unread_places(node):
            node.update_arg(place, None)


def _separate_masks(graph: Graph) -> None:
    """Dropout's result becomes a product with its mask, which can be computed again."""
    for node in graph.nodes:
        if _is(node, "native_dropout") and node.args[2] is not False and isinstance(node.args[1], float):
            x, rate, _ = node.args
            if (y := _item(node, 0)) and (mask := _item(node, 1)):
                node.append(mask)
                _replace(y, mask, aten.native_dropout_backward.default, x, mask, 1 / (1 - rate) if rate < 1 else 0.0)


# ---- What is computed again


def _recompute(nodes: Iterable[Node]) -> None:
    for node in nodes:
        node.meta.setdefault("recompute", CheckpointPolicy.PREFER_RECOMPUTE)
        node.meta.setdefault("ac_graph_id", 0)


def _is_cheap(node: Node) -> bool:
    return node.op == "call_function" and (
        is_view(node) or _has_tag(node, torch.Tag.pointwise) or _is(node, "_to_copy")
    )


def _path_to_product(node: Node, steps: int) -> list[Node] | None:
    """From the node back to a batched product, through cheap ops."""
    if _is(node, "bmm", "baddbmm"):
        return [node]
    for operand in node.all_input_nodes if steps and _is_cheap(node) else ():
        if path := _path_to_product(operand, steps - 1):
            return [node, *path]
    return None


def _recompute_scores(graph: Graph) -> None:
    """Attention that is written out, like the op, stores its queries and keys and not its scores."""
    for node in graph.nodes:
        if _is(node, "_softmax", "_safe_softmax") and (path := _path_to_product(node.args[0], _LONGEST_PATH)):
            shares = [node]
            for each in shares:
                shares += [user for user in each.users if _is_cheap(user) and user not in shares]
            if any(_is(user, "bmm") for each in shares for user in each.users):
                _recompute(path + shares)


def _recompute_copies(graph: Graph) -> None:
    """A copy that only reorders or repeats a tensor costs nothing inside a function.

    One of an input stays, since the input may be updated afterwards.
    """
    for node in graph.nodes:
        root = root_of(node.args[0]) if _is(node, "clone") and why_unsupported(node) is None else None
        if root and root.op == "call_function" and layout_of(recorded(node)).numel >= layout_of(recorded(root)).numel:
            _recompute([node])


def _store_random_results(graph: Graph) -> None:
    """Even under checkpointing, which would run a random op in eager to draw the same numbers again."""
    for node in graph.nodes:
        if _has_tag(node, torch.Tag.nondeterministic_seeded):
            for each in node, *(user for user in node.users if user.target is operator.getitem):
                each.meta.pop("recompute", None)


# ---- How it is stored


def _store_channels_last(forward: Graph, backward: Graph, result_count: int) -> None:
    """Lowering keeps the channels last from a convolution on, so only that order costs no transposition."""
    images: set[Node] = set()
    for node in forward.nodes:
        x = recorded(node)[0] if isinstance(recorded(node), tuple | list) and recorded(node) else recorded(node)
        if not isinstance(x, torch.Tensor) or x.dim() < 3 or node.op != "call_function" or is_view(node):
            continue
        is_wide = not isinstance(x.shape[1], int) or x.shape[1] >= _VECTOR_OF_CHANNELS
        if is_wide and (_is(node, "convolution") or not images.isdisjoint(node.all_input_nodes)):
            images.add(node)
    results = forward.output_node().args[0]
    inputs = {node.name: node for node in backward.find_nodes(op="placeholder")}
    for node in images.intersection(results[result_count:]).difference(results[:result_count]):
        layout = layout_of(recorded(node))
        if node.name in inputs and layout.is_fresh and not layout.is_permuted:
            node.meta[STORED_ORDER] = inputs[node.name].meta[STORED_ORDER] = [0, *layout.order[2:], 1]


def partition(joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    for rewrite in _simplify_views, _join_cross_entropy, _drop_unread_arguments, _separate_masks:
        rewrite(joint.graph)
    joint.graph.eliminate_dead_code()
    for choose in _recompute_scores, _recompute_copies, _store_random_results:
        choose(joint.graph)
    with config.patch(recompute_views=True):
        forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
    _store_channels_last(forward.graph, backward.graph, options["num_fwd_outputs"])
    return forward, backward
