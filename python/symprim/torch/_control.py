"""Branches and loops, whose bodies are graphs of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from .. import Builder, Error, Function, Value, dims, ops
from ._rules import DTYPES, Call
from ._rules.table import as_given, cast, define
from ._sizes import Unknown, symbols_in
from ._translation import Translator, recorded


class _Body(Translator):
    """Its parameters are the graph's inputs, and then the symbols that it captures."""

    def __init__(self, outer: Translator, module: GraphModule, symbols: Sequence[sympy.Symbol]) -> None:
        super().__init__(outer.facts)
        inputs = module.graph.find_nodes(op="placeholder")
        parameters = [self._parameter(node) for node in inputs]
        captured = [self.builder.parameter(f"size_{x}", "i64" if x.is_integer else "f64", []) for x in symbols]
        self.sizes.learn()
        for symbol, value in zip(symbols, captured, strict=True):
            if not self.can_write(symbol):
                self.sizes.define(symbol, self.builder.bind(value) if symbol.is_integer else value)
        for node, value in zip(inputs, parameters, strict=True):
            self.values[node] = self.conform(value, recorded(node))
        self.translate_all(module.graph)
        results = tree_leaves(module.graph.output_node().args[0])
        self.function = self.builder.finish(*(self.tensor(result) for result in results if result is not None))

    def _parameter(self, node: Node) -> Value:
        example = recorded(node)
        if isinstance(example, torch.Tensor):
            return self.sizes.parameter(node.name, DTYPES[example.dtype], example.shape)
        kinds = {"bool": (bool, torch.SymBool), "f64": (float, torch.SymFloat)}
        return self.builder.parameter(node.name, next((k for k in kinds if isinstance(example, kinds[k])), "i64"), [])

    def enter(self, node: Node) -> Value:
        constant = node.graph.owning_module.get_buffer(node.target)
        return self.builder.weight(node.name, constant.contiguous(), DTYPES[constant.dtype], trainable=False)

    def enter_number(self, expression: sympy.Expr) -> None:
        raise Unknown(f"nothing gives the value of {expression}")

    def enter_seed(self) -> Value:
        raise Error("a body draws random numbers")


def _symbols_in(module: GraphModule) -> set[sympy.Symbol]:
    graphs = (each.graph for each in module.modules() if isinstance(each, GraphModule))
    return symbols_in(tree_leaves([recorded(node) for graph in graphs for node in graph.nodes]))


def _bodies(c: Call, modules: list[GraphModule], operands: list[Any]) -> tuple[list[Function], list[Value]]:
    """The bodies as functions, and all their operands."""
    outer = c.translator
    symbols = sorted(filter(outer.can_write, set().union(*map(_symbols_in, modules))), key=str)
    captured = [outer.sizes.dim(symbol) if symbol.is_integer else outer.sizes.real(symbol) for symbol in symbols]
    functions = [_Body(outer, module, symbols).function for module in modules]
    return functions, [outer.tensor(x) for x in [*operands, *captured]]


def _with_gaps(c: Call, results: Any) -> list[Value | None]:
    """A result that is None, such as the gradient of an integer, is not in a body."""
    given = iter(results if isinstance(results, tuple) else [results])
    return [None if example is None else next(given) for example in c.recorded]


def _cond(c: Call, truth: Any, then: GraphModule, otherwise: GraphModule, operands: list[Any]) -> Any:
    (first, second), operands = _bodies(c, [then, otherwise], operands)
    return _with_gaps(c, ops.cond(cast(c.translator.tensor(truth), "bool"), operands, then=first, otherwise=second))


def _scan(c: Call, module: GraphModule, carries: list[Any], rows: list[Any], captured: list[Any]) -> Any:
    (body,), operands = _bodies(c, [module], [*carries, *rows, *captured])
    return _with_gaps(c, ops.scan(operands, body=body, carries=len(carries), scanned=len(rows)))


def _while(
    c: Call, stacks: bool, test: GraphModule, module: GraphModule, carries: list[Any], captured: list[Any]
) -> Any:
    """symprim's body also makes the test for the next trip."""
    (goes_on, step), operands = _bodies(c, [test, module], [*carries, *captured])
    trip, count = Builder(), len(carries)
    trip.parameter("goes_on", "bool", [])
    shapes = ([size if isinstance(size, int) else "?" for size in x.shape] for x in operands)
    given = [trip.parameter(f"x{i}", x.dtype, shape) for i, (x, shape) in enumerate(zip(operands, shapes, strict=True))]
    following = trip.call(step, *given)
    body = trip.finish(*trip.call(goes_on, *following, *given[count:]), *following, *(following if stacks else ()))
    results = c.builder.apply("while", [*c.builder.call(goes_on, *operands), *operands], body=body, carries=count + 1)
    if not stacks:
        return results[1:]
    # With no trips, the stack has the carries as they came.
    skipped = dims.minimum(results[-1].shape[0], 1)
    stacked = (
        ops.concat([ops.unsqueeze(x, axis=0), rows]) for x, rows in zip(operands, results[count + 1 :], strict=False)
    )
    return [ops.slice(rows, axes=[0], starts=[skipped], ends=[None]) for rows in stacked]


define(
    as_given,
    {
        "cond": _cond,
        "scan": _scan,
        "map_impl": lambda c, body, rows, captured: _scan(c, body, [], rows, captured),
        "while_loop": lambda c, *arguments: _while(c, False, *arguments),
        "while_loop_stack_output": lambda c, *arguments: _while(c, True, *arguments),
    },
)
