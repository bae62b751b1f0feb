"""Nodes of an ATen graph as values of one function."""

from __future__ import annotations

import abc
import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from .. import Builder, Error, Value, dims, ops
from ._layout import layout_of
from ._rules import DTYPES, RULES, Call, name_of
from ._rules.decompositions import is_ordinary
from ._rules.table import cast
from ._sizes import SYMBOLIC, Facts, Sizes, Unknown

# A key of a node's meta: the order of the axes in which a contiguous tensor is saved for backward.
STORED_ORDER = "symprim_stored_order"

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_VIEWS_IN_FACT = {"_unsafe_view", "unsafe_split.Tensor", "unsafe_split_with_sizes"}


def recorded(node: Node) -> Any:
    """What tracing found: a tensor without data, a number, or a sequence of them."""
    if node.op == "get_attr" and "val" not in node.meta:
        return operator.attrgetter(node.target)(node.graph.owning_module)
    return node.meta.get("val")


def is_number(node: Node) -> bool:
    return isinstance(recorded(node), (int, float, *SYMBOLIC))


def is_formula(node: Node) -> bool:
    """A number that follows from sizes and other numbers, and so is known by its expression."""
    if node.op != "call_function" or not is_number(node) or node.target is operator.getitem:
        return False
    return name_of(node.target).startswith("sym_") or all(map(is_number, node.all_input_nodes))


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return getattr(node.target, "is_view", False) or name_of(node.target) in _VIEWS_IN_FACT


def root_of(node: Node) -> Node:
    """The node whose storage this one shares."""
    while node.op == "call_function" and is_view(node):
        node = node.args[0]
    return node


def fills_storage(node: Node) -> bool:
    layout = layout_of(recorded(node))
    offset = recorded(node).storage_offset()
    return layout.is_dense and not layout.repeated and isinstance(offset, int) and not offset


def listed(reasons: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({reason})" if reason else name for name, reason in reasons.items())


def require_cpu(examples: Iterable[object]) -> None:
    for x in examples:
        if isinstance(x, torch.Tensor) and x.device.type != "cpu":
            raise Error(
                f"symprim runs only on the CPU, but a tensor is on the device '{x.device}'; move it with .cpu()"
            )


def why_unsupported(node: Node) -> str | None:
    """As far as the op's name and types tell. A rule may still refuse its arguments."""
    for x in tree_leaves([recorded(each) for each in (node, *node.all_input_nodes)]):
        if isinstance(x, torch.Tensor) and not is_ordinary(x):
            return str(x.layout if x.dtype in DTYPES else x.dtype).removeprefix("torch.")
    if any(isinstance(x, complex) for x in tree_leaves((node.args, node.kwargs))):
        return "complex"
    if name_of(node.target) == "view.dtype" and recorded(node).itemsize != recorded(node.args[0]).itemsize:
        return "the types differ in width"
    if name_of(node.target) == "unique_consecutive" and any(x.is_floating_point() for x in recorded(node)[1:]):
        return "PyTorch traces its positions and counts as floats"
    return None if name_of(node.target) in RULES else ""


def reasons_against(calls: Iterable[Node]) -> dict[str, str]:
    pairs = ((name_of(node.target), why_unsupported(node)) for node in calls if node.target is not operator.getitem)
    return {name: reason for name, reason in pairs if reason is not None}


class Translator(abc.ABC):
    """A subclass says how the function gets what comes from outside it."""

    def __init__(self, facts: Facts) -> None:
        self.builder = Builder()
        self.facts = facts
        self.sizes = Sizes(self.builder, facts, self.enter_number)
        self.values: dict[Node, Any] = {}
        self._seed: Value | None = None
        self._draws = 0

    @abc.abstractmethod
    def enter(self, node: Node) -> Any:
        """The value of a node that has not been translated."""

    @abc.abstractmethod
    def enter_number(self, expression: sympy.Expr) -> None:
        """Makes it known to `sizes`, or raises Unknown."""

    @abc.abstractmethod
    def enter_seed(self) -> Value:
        """An i64 that is new at each call."""

    def seed(self) -> Value:
        """For one random op."""
        if self._seed is None:
            self._seed = self.enter_seed()
        self._draws += 1
        return self._seed + self._draws

    def value(self, node: Node) -> Any:
        if is_number(node):
            return self.sizes.of(recorded(node))
        if node.op == "get_attr" and isinstance(recorded(node), GraphModule):
            return recorded(node)
        if node not in self.values:
            self.values[node] = self.enter(node)
        return self.values[node]

    def tensor(self, x: Any) -> Value:
        """A node, a value or a number, as a value."""
        x = self.value(x) if isinstance(x, Node) else x
        dtype = "bool" if isinstance(x, bool) else "f64" if isinstance(x, float) else "i64"
        return x if isinstance(x, Value) else self.builder.apply("constant", value=x, dtype=dtype)

    def storage(self, node: Node) -> Value:
        """The memory under a tensor, which `as_strided` addresses."""
        root = root_of(node)
        if not fills_storage(root):
            raise Error("the tensor is not the whole of its storage")
        stored: Value = ops.transpose(self.value(root), perm=layout_of(recorded(root)).order)
        return stored

    def translate_all(self, graph: Graph) -> None:
        """For a function that has no eager ops to fall back on."""
        calls = [node for node in graph.nodes if node.op == "call_function" and not is_formula(node)]
        if missing := reasons_against(calls):
            raise Error(f"symprim cannot compile {listed(missing)}")
        for node in calls:
            try:
                self.values[node] = self.translate(node)
            except Error as error:
                raise Error(f"symprim cannot compile {name_of(node.target)} ({error})") from None

    def translate(self, node: Node) -> Any:
        """Raises Error if the node's rule refuses it."""
        if node.target is operator.getitem:
            return self.value(node.args[0])[node.args[1]]
        call = Call(self, node)
        results: Any = [0] * len(call.recorded)
        if not call.recorded or not all(map(self._needs_no_rule, call.recorded)):
            results = RULES[name_of(node.target)].apply(call, lambda given: self._arguments(node, given))
            results = results if isinstance(results, list | tuple) else [results]
        if not isinstance(recorded(node), list | tuple):
            return self.conform(results[0], recorded(node))
        return [self.conform(results[i], x) if call.uses(i) else None for i, x in enumerate(call.recorded)]

    def _needs_no_rule(self, x: object) -> bool:
        """An empty result, unless its rule finds one of its other sizes."""
        if not isinstance(x, torch.Tensor) or not any(isinstance(size, int) and not size for size in x.shape):
            return False
        return all(isinstance(size, int) or self.can_write(size.node.expr) for size in x.shape)

    def _arguments(self, node: Node, given: Any) -> list[Any]:
        def convert(x: Any) -> Any:
            if isinstance(x, list | tuple):
                return [convert(item) for item in x]
            return self.value(x) if isinstance(x, Node) else self.sizes.of(x)

        arguments: list[Any] = convert(given)
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        place, line = frames[-1] if frames else (node.name, 0)
        self.builder.set_source(place, int(line))
        return arguments

    def conform(self, result: Any, example: Any) -> Any:
        """Gives a rule's result the type and the shape that the graph records."""
        if not isinstance(example, torch.Tensor):
            return self._name_number(result, example) if isinstance(example, (int, float, *SYMBOLIC)) else None
        if result is None:
            raise Error("one of its results has no rule")
        if not isinstance(result, Value):
            return ops.expand(cast(self.tensor(result), DTYPES[example.dtype]), shape=self.sizes.shape(example.shape))
        found = result.shape
        for size, dim in zip(example.shape, found if len(found) == example.dim() else (), strict=False):
            if isinstance(size, torch.SymInt) and not self.can_write(size.node.expr):
                self.sizes.define(size.node.expr, dim)
        shape = self.sizes.shape(example.shape)
        result = cast(result, DTYPES[example.dtype])
        return result if list(found) == shape else ops.reshape(result, shape=shape)

    def can_write(self, expression: sympy.Expr) -> bool:
        try:
            (self.sizes.dim if expression.is_integer else self.sizes.real)(expression)
        except Unknown:
            return False
        return True

    def _name_number(self, result: Value, example: Any) -> Value:
        """An element that was read from a tensor defines a symbol, or must equal what PyTorch took it for."""
        if isinstance(example, float | torch.SymFloat):
            if isinstance(example, torch.SymFloat) and example.node.expr.is_Symbol:
                self.sizes.define(example.node.expr, cast(result, "f64"))
            return result
        expression = sympy.sympify(example.node.expr if isinstance(example, SYMBOLIC) else example)
        if isinstance(example, bool | torch.SymBool):  # Which is u == 1, of a symbol u that is 0 or 1.
            expression = next(iter(expression.free_symbols), sympy.Integer(expression is sympy.true))
        size = self.builder.bind(cast(result, "i64"))
        if self.can_write(expression):
            self.builder.check(dims.equal(size, self.sizes.dim(expression)), "a number is not the one that was traced")
        else:
            self.sizes.define(expression, size)
        return result
