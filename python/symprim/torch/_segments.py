"""Turns an ATen graph into calls of compiled programs, with what they cannot do between them.

The result is another graph, the host's. Beside the calls it has the ops that run in eager, and the
views that leave it, which must share memory as they did.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from .. import Error, Value, ops
from . import _program
from ._layout import Layout, inverse, layout_of
from ._rules import DTYPES, name_of
from ._sizes import SYMBOLIC, Facts, Size, Unknown
from ._translation import (
    STORED_ORDER,
    Translator,
    fills_storage,
    is_formula,
    is_number,
    is_view,
    reasons_against,
    recorded,
    root_of,
    why_unsupported,
)

_UPDATE = "copy_"  # How a graph gives an input its new value.
_TORCH_DTYPES = {name: dtype for dtype, name in DTYPES.items()}


class Segment(Translator):
    """A run of nodes that becomes one program. It takes inputs and gives results as they are asked for."""

    def __init__(self, host: Host) -> None:
        super().__init__(host.facts)
        self._host = host
        self._graph = host.graph
        self._inputs: list[Any] = []
        self._dtypes: list[torch.dtype | None] = []
        self._results: list[Value] = []
        self._makers: list[_program.Maker | int] = []
        self._places: dict[Node, int] = {}  # Of each tensor among the inputs.
        self.updated: set[Node] = set()
        self._counter = itertools.count()
        self.has_assertions = False
        self.call = self._graph.call_function(tuple)
        self._end = self._graph.call_function(tuple)  # What unpacks the results goes before this.

    def _before_call(self, function: Callable[..., Any] | str, *arguments: Any) -> Node:
        with self._graph.inserting_before(self.call):
            return _add_call(self._graph, function, arguments)

    def _after_call(self, function: Callable[..., Any] | str, *arguments: Any) -> Node:
        with self._graph.inserting_before(self._end):
            return _add_call(self._graph, function, arguments)

    # ---- Inputs

    def _parameter(self, given: Node, dtype: torch.dtype | None, shape: list[int | str]) -> Value:
        self._inputs.append(given)
        self._dtypes.append(dtype)
        return self.builder.parameter(self._name(given), "bool" if dtype is None else DTYPES[dtype], shape)

    def _name(self, given: Node) -> str:
        return f"{given.name}_{next(self._counter)}"

    def _size_parameter(self, given: Node, name: str = "?") -> Size:
        """An empty tensor carries a size, which is then known before any kernel runs."""
        return self._parameter(given, None, [name, 0]).shape[0]

    def _number_parameter(self, given: Node, dtype: torch.dtype) -> Value:
        return self._parameter(self._before_call(_program.scalar, given, dtype), dtype, [])

    def _tensor_parameter(self, given: Node, dtype: torch.dtype, sizes: list[Any]) -> Any:
        value = self.sizes.parameter(self._name(given), DTYPES[dtype], sizes)  # It may add others first.
        self._inputs.append(given)
        self._dtypes.append(dtype)
        self.sizes.learn()
        return ops.reshape(value, shape=self.sizes.shape(sizes))

    def enter(self, node: Node) -> Any:
        if node in self._host.views:
            return self.translate(node)
        example = recorded(node)
        layout, sizes = layout_of(example), list(example.shape)
        if node in self._host.reordered:
            given, layout = self._host.reordered[node], layout._replace(order=node.meta[STORED_ORDER])
        else:
            given = self._host.materialize(node)
        for axis in layout.repeated:
            given, sizes[axis] = self._before_call("narrow", given, axis, 0, 1), 1
        if layout.is_permuted:
            given = self._before_call("permute", given, layout.order)
        sizes = [sizes[axis] for axis in layout.order]
        if layout.is_dense:
            value = self._tensor_parameter(given, example.dtype, sizes)
            self._places[node] = len(self._inputs) - 1
        else:
            value = self._enter_with_gaps(given, example.dtype, self.sizes.shape(sizes), layout)
        if layout.is_permuted:
            value = ops.transpose(value, perm=inverse(layout.order))
        return ops.expand(value, shape=self.sizes.shape(example.shape)) if layout.repeated else value

    def _enter_with_gaps(self, given: Node, dtype: torch.dtype, shape: list[Size], layout: Layout) -> Any:
        moving = [axis for axis, size in enumerate(shape) if size != 1]
        is_unit = layout.strides[layout.order[moving[-1]]] == 1
        parts = self._before_call(_program.span, given, moving, is_unit)
        strides: list[Size] = [0] * len(shape)
        for i, axis in enumerate(moving, 1):
            if is_unit and axis == moving[-1]:
                strides[axis] = 1
            else:
                strides[axis] = self._size_parameter(self._before_call(operator.getitem, parts, i))
                self.builder.assume(strides[axis] >= 1)
        memory = self._parameter(self._before_call(operator.getitem, parts, 0), dtype, ["?"])
        return ops.as_strided(memory, shape=shape, strides=strides)

    def enter_number(self, expression: sympy.Expr) -> None:
        if expression not in self._host.sources:
            raise Unknown(f"nothing gives the value of {expression}")
        node, *reading = self._host.sources[expression]
        given = self._host.reordered.get(node) or self._host.materialize(node)
        if reading:
            given = self._before_call(reading[0], given, *reading[1:])
        if not expression.is_integer:
            return self.sizes.define(expression, self._number_parameter(given, torch.float64))
        low, high = self.facts.bounds(expression)
        if not expression.free_symbols <= self.facts.in_shapes:  # It may be too large for a size.
            size = self.builder.bind(self._number_parameter(given, torch.int64))
            self.sizes.define(expression, size)
        elif reading or expression.is_nonnegative or (low is not None and low >= 0):
            size = self._size_parameter(given, expression.name if expression.is_Symbol else "?")
        else:  # As the difference of two sizes, of which one is 0.
            above = 0 if high is not None and high <= 0 else self._size_parameter(self._before_call(max, given, 0))
            size = above - self._size_parameter(self._before_call(max, self._before_call(operator.neg, given), 0))
        self.sizes.declare(expression, size)
        self.sizes.learn()

    def enter_seed(self) -> Value:
        return self._parameter(self._before_call(_program.new_seed), torch.int64, [])

    # ---- Results

    def _result(self, value: Value, order: list[int]) -> Node:
        self._results.append(ops.transpose(value, perm=order) if order != sorted(order) else value)
        self._makers.append(_program.maker(_TORCH_DTYPES[value.dtype], order))
        return self._after_call(operator.getitem, self.call, len(self._results) - 1)

    def give_numbers(self, examples: Any) -> Node:
        """A number, or a list of integers."""
        value = [self.sizes.of(each) for each in examples] if isinstance(examples, list) else self.sizes.of(examples)
        return self._after_call("tolist", self._result(self.tensor(value), []))

    def give_reordered(self, node: Node) -> Node:
        return self._result(self.value(node), node.meta[STORED_ORDER])

    def give(self, node: Node) -> Node:
        example = recorded(node)
        if is_number(node):
            return self.give_numbers(example)
        layout = layout_of(example)
        result = self._result(self.value(node), layout.order)
        if layout.is_fresh:
            return result
        numbers: Any = [*example.stride(), example.storage_offset()]
        if not all(isinstance(number, int) for number in numbers):
            numbers = self.give_numbers(numbers)
        return self._after_call(_program.with_strides, result, numbers, fills_storage(node))

    def update(self, node: Node) -> None:
        """A `copy_` to a dense input, as a result that is written in place."""
        target = node.args[0]
        new, _ = self.translate(node), self.value(target)
        self._results.append(ops.transpose(new, perm=layout_of(recorded(target)).order))
        self._makers.append(self._places[target])
        self.updated.add(target)

    def finish(self) -> None:
        self._graph.erase_node(self._end)
        if self._results or self.has_assertions:
            function = self.builder.finish(*self._results)
            self.call.target = _program.compile_program(function, self._dtypes, self._makers)
            self.call.args = tuple(self._inputs)
        else:
            self._graph.erase_node(self.call)


def _add_call(graph: Graph, function: Callable[..., Any] | str, arguments: tuple[Any, ...]) -> Node:
    return (graph.call_method if isinstance(function, str) else graph.call_function)(function, arguments)


def _addresses_storage(node: Node) -> bool:
    return name_of(node.target).startswith("as_strided")


def eager_ops(module: GraphModule) -> dict[str, str]:
    """Those that Host will leave to eager, as far as their names and types tell."""
    calls = (node for node in module.graph.nodes if node.op == "call_function" and name_of(node.target) != _UPDATE)
    return reasons_against(node for node in calls if not is_view(node) and not is_formula(node))


class Host:
    """Walks a graph once. `eager` then has the ops that symprim could not take, each with the reason."""

    def __init__(self, module: GraphModule) -> None:
        self._module = module
        nodes = list(module.graph.nodes)
        self.graph = Graph()
        self.facts = Facts(tree_leaves([recorded(node) for node in nodes]))
        self.eager: dict[str, str] = {}
        # Translated only when a segment reads them, and again by each one that does.
        self.views: set[Node] = set()
        # The inputs that forward saved in another order than the graph records, and the host's nodes for them.
        self.reordered: dict[Node, Node] = {}
        # From an expression to the node that is that number, or to a tensor and the method that gives it.
        self.sources: dict[sympy.Expr, tuple[Any, ...]] = {}
        self._addressed = {root_of(node.args[0]) for node in nodes if _addresses_storage(node)}
        self._copies: dict[Node, Node] = {}
        self._owners: dict[Node, Segment] = {}
        self._segments: list[Segment] = []
        self._open: Segment | None = None
        for node in nodes:
            self._visit(node)

    def compile(self) -> GraphModule:
        for segment in self._segments:
            segment.finish()
        return GraphModule(self._module, self.graph)

    def _visit(self, node: Node) -> None:
        if node.op == "output":
            self._give_results(node)
        elif node.op == "placeholder" and STORED_ORDER in node.meta:
            self.reordered[node] = self.graph.node_copy(node)
        elif node.op in ("placeholder", "get_attr"):
            self._copy(node)
        elif node.target is operator.getitem:
            self._visit_item(node)
        elif is_formula(node):
            return
        elif is_view(node):
            self._visit_view(node)
        elif name_of(node.target) == _UPDATE:
            self._visit_update(node)
        else:
            self._visit_op(node)
        self._note_sources(node)

    def _visit_item(self, node: Node) -> None:
        whole = node.args[0]
        if whole in self.views:
            self.views.add(node)
        elif whole in self._owners:
            self._owners[node] = self._owners[whole]
            self._owners[node].values[node] = self._owners[whole].translate(node)
        else:
            self._copy(node)

    def _visit_view(self, node: Node) -> None:
        """A view costs nothing in eager, so one that symprim cannot express is no fallback."""
        if why_unsupported(node) is None and (not _addresses_storage(node) or root_of(node) in self._owners):
            self.views.add(node)
        else:
            self._copy(node)

    def _visit_update(self, node: Node) -> None:
        target = node.args[0]
        layout = None if why_unsupported(node) else layout_of(recorded(target))
        if self._open and self._open.updated & {root_of(operand) for operand in node.all_input_nodes}:
            self._open = None
        if self._open and layout and layout.is_dense and not layout.repeated and target.op == "placeholder":
            with contextlib.suppress(Error):
                self._open.update(node)
                self._copies[node] = self._copies[target]
                return
        self._open = None
        self._copy(node)

    def _visit_op(self, node: Node) -> None:
        reason = why_unsupported(node)
        if self._open and self._open.updated:
            self._open = None
        if reason is None and node in self._addressed and not fills_storage(node):
            reason = "as_strided may read between its elements"
        if reason is None:
            try:
                return self._translate(node)
            except Error as error:
                reason = str(error)
        if hasattr(node.target, "_schema") and node.target._schema.is_mutable:
            self._open = None  # It must first read what this overwrites.
        self.eager.setdefault(name_of(node.target), reason)
        self._copy(node)

    def _translate(self, node: Node) -> None:
        segment = self._current()
        segment.values[node] = segment.translate(node)
        segment.has_assertions |= recorded(node) is None and name_of(node.target) != "_assert_tensor_metadata"
        self._owners[node] = segment

    def _current(self) -> Segment:
        if self._open is None:
            self._open = Segment(self)
            self._segments.append(self._open)
        return self._open

    def _note_sources(self, node: Node) -> None:
        example = recorded(node)
        readings: list[tuple[Any, ...]] = [(example,)]
        if isinstance(example, torch.Tensor) and node not in self.views:
            readings = [(size, "size", axis) for axis, size in enumerate(example.shape)]
            if node.op == "placeholder" and example.layout == torch.strided and node not in self.reordered:
                readings += [(stride, "stride", axis) for axis, stride in enumerate(example.stride())]
                readings.append((example.storage_offset(), "storage_offset"))
        for number, *reading in readings:
            if isinstance(number, torch.SymBool):
                for symbol in number.node.expr.free_symbols:
                    self.sources.setdefault(symbol, (node,))
            elif isinstance(number, SYMBOLIC) and (node not in self._owners or number.node.expr.is_Symbol):
                self.sources.setdefault(number.node.expr, (node, *reading))

    # ---- The host's graph

    @contextlib.contextmanager
    def _placing(self) -> Iterator[None]:
        """What does not wait for the open segment goes before it, so that the segment can go on."""
        if self._open and self._open.updated:
            self._open = None
        with self.graph.inserting_before(self._open.call) if self._open else contextlib.nullcontext():
            yield

    def _copy(self, node: Node) -> Node:
        operands = {operand: self.materialize(operand) for operand in node.all_input_nodes}
        with self._placing():
            self._copies[node] = self.graph.node_copy(node, operands.__getitem__)
        return self._copies[node]

    def materialize(self, node: Node) -> Node:
        """The host's node that has this one's tensor or number."""
        if node not in self._copies and node in self._owners:
            self._copies[node] = self._owners[node].give(node)
            if self._owners[node] is self._open:
                self._open = None
        elif node not in self._copies and node in self.reordered:
            with self.graph.inserting_after(self.graph.find_nodes(op="placeholder")[-1]):
                self._copies[node] = self.graph.call_method("contiguous", (self.reordered[node],))
        return self._copies[node] if node in self._copies else self._copy(node)

    # ---- Results. Those that the last segment can give need no ops in the host.

    def _give_results(self, output: Node) -> None:
        if self._open:
            self._give_tensors(self._open, output.all_input_nodes)
            self._give_sizes(self._open, output.all_input_nodes)
        self.graph.output(map_arg(output.args[0], self.materialize))

    def _give_tensors(self, segment: Segment, results: list[Node]) -> None:
        """One that shares its memory with no other may be saved in any order, and need not be a view."""
        sharers = collections.Counter(map(root_of, results))
        for node in results:
            root = root_of(node)
            if self._owners.get(root) is not segment or sharers[root] > 1 or root in self._copies:
                continue
            if STORED_ORDER in node.meta:
                self._copies[node] = segment.give_reordered(node)
            elif node in self.views:
                layout = layout_of(recorded(node))
                if layout.is_fresh and layout.numel == layout_of(recorded(root)).numel:
                    self._copies[node] = segment.give(node)

    def _give_sizes(self, segment: Segment, results: list[Node]) -> None:
        sizes = [node for node in results if isinstance(recorded(node), torch.SymInt) and self._needs_tensor(node)]
        if sizes:
            given = segment.give_numbers([recorded(node) for node in sizes])
            self._copies |= {
                node: self.graph.call_function(operator.getitem, (given, i)) for i, node in enumerate(sizes)
            }

    def _needs_tensor(self, node: Node) -> bool:
        """Whether the host could find a number only from a tensor that it does not have."""
        return node not in self._copies and (not is_formula(node) or any(map(self._needs_tensor, node.all_input_nodes)))
