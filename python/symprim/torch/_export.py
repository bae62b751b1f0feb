"""An exported program as a Function."""

from __future__ import annotations

from typing import Any

import sympy
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .. import Error, Function, Value
from ._rules import DTYPES, RULES, name_of
from ._rules.decompositions import decompositions, is_ordinary
from ._sizes import Facts, Unknown
from ._translation import Translator, recorded, require_cpu


class _ExportedFacts(Facts):
    """Tracing takes a dynamic size to be neither 0 nor 1, but PyTorch runs the program on those too."""

    def __init__(self, program: torch.export.ExportedProgram, examples: list[Any]) -> None:
        super().__init__(examples)
        self.ranges = program.range_constraints
        larger = {symbol: sympy.Dummy(integer=True, nonnegative=True) + 2 for symbol in self.in_shapes}
        self.guards = [guard for guard in self.guards if guard.xreplace(larger) is not sympy.true]

    def bounds(self, symbol: sympy.Expr) -> tuple[int | None, int | None]:
        low, high = super().bounds(symbol)
        return 0 if low in (1, 2) else low, high


class _Exporter(Translator):
    def __init__(self, program: torch.export.ExportedProgram) -> None:
        examples = tree_leaves([recorded(node) for node in program.graph.nodes])
        require_cpu(examples)
        super().__init__(_ExportedFacts(program, examples))
        self._program = program
        self._specs = {spec.arg.name: spec for spec in program.graph_signature.input_specs}
        self._tensors = {**program.constants, **program.state_dict}
        self._numbers: list[tuple[Value, torch.SymInt]] = []
        self._is_adding_inputs = True
        for node in program.graph.find_nodes(op="placeholder"):
            if self._specs[node.name].kind == InputKind.USER_INPUT:
                self._add_input(node)
        self._is_adding_inputs = False
        self.sizes.learn()
        for value, example in self._numbers:
            self.conform(value, example)

    def _add_input(self, node: Node) -> None:
        """Any other number was traced as a constant."""
        example = recorded(node)
        if isinstance(example, torch.Tensor):
            if not is_ordinary(example):
                raise Error(f"symprim has no type for the input '{node.name}'")
            self.values[node] = self.sizes.parameter(node.name, DTYPES[example.dtype], example.shape)
        elif isinstance(example, torch.SymInt):
            self._numbers.append((self.builder.parameter(node.name, "i64", []), example))

    def enter(self, node: Node) -> Any:
        spec = self._specs[node.name]
        tensor = self._tensors.get(spec.target)
        if not isinstance(tensor, torch.Tensor) or not is_ordinary(tensor):
            raise Error(f"symprim has no type for '{spec.target}'")
        is_trainable = spec.kind == InputKind.PARAMETER and tensor.requires_grad
        return self.builder.weight(
            spec.target, tensor.detach().contiguous(), DTYPES[tensor.dtype], trainable=is_trainable
        )

    def enter_number(self, expression: sympy.Expr) -> None:
        """A symbol of a size such as 2 * n is solved from that size."""
        if not self._is_adding_inputs or not expression.is_Symbol:
            raise Unknown(f"nothing gives the value of {expression}")
        self.sizes.declare(expression, self.builder.dim(expression.name))

    def enter_seed(self) -> Value:
        return self.builder.parameter("seed", "i64", [])

    def function(self) -> Function:
        self.translate_all(self._program.graph)
        results, updates = [], {}
        given = self._program.graph.output_node().args[0]
        for spec, result in zip(self._program.graph_signature.output_specs, given, strict=True):
            if spec.kind != OutputKind.USER_OUTPUT:
                updates[f"new.{spec.target}"] = self.tensor(result)
            elif result is not None:
                results.append(self.tensor(result))
        return self.builder.finish(*results, **updates)


def to_function(program: torch.export.ExportedProgram) -> Function:
    """A result of `torch.export.export` as a Function, with its parameters and buffers as weights.

    Inputs and results keep their flattened order. A program that draws random numbers takes a last
    input `seed`, and one that updates a buffer or an input x gives a later result `new.x`.
    """
    if not isinstance(program, torch.export.ExportedProgram):
        raise Error(f"expected a result of torch.export.export, not {type(program).__name__}")
    defaults = torch.export.default_decompositions().items()
    table = {op: rule for op, rule in defaults if name_of(op) not in RULES} | decompositions()
    return _Exporter(program.run_decompositions(table)).function()
