"""Building a function from Python calls."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._dims import Condition, Dim
from ._function import Function
from ._graph import Graph, Value, dtype_of

_GIVE_LISTS = {"split", "unstack", "meshgrid"}


@functools.cache
def _kinds_in(signature: str) -> dict[str, str]:
    """From each attribute's name to the first word of its kind."""
    return dict(re.findall(r'(\w+)\s*:\s*("|\w+)', signature))


@functools.cache
def _builtin_signature(op: str) -> str:
    return _core.describe(op).partition("\n")[0]


class Builder(Graph):
    """Gathers parameters and ops, until `finish` makes them a Function."""

    def __init__(self) -> None:
        self._start(_core.new_function())

    def _start(self, handle: _core._Function) -> None:
        Graph.__init__(self, handle)
        self._is_finished = False
        self._copies: dict[Function, _core._Function] = {}

    def parameter(self, name: str, dtype: str, shape: Sequence[int | str | Dim]) -> Value:
        """A dim may be an expression, such as "2 * n + 1", or "?"."""
        return Value(self, _core.add_parameter(self._open(), name, dtype, [self._dim(size) for size in shape]))

    def weight(self, name: str, data: object, dtype: str | None = None, *, trainable: bool = True) -> Value:
        """A constant that holds a copy of `data`, which is anything that a program takes as an input."""
        return Value(self, _core.add_weight(self._open(), name, dtype or dtype_of(data), data, trainable))

    def set_source(self, place: str | None, line: int = 0) -> None:
        """Says which file or layer, and which line, the statements that follow come from."""
        _core.set_source(self._open(), place, line)

    def assume(self, fact: bool | str | Condition) -> None:
        """Adds a fact, such as "n % 2 == 0", which passes use everywhere and each run checks."""
        _core.assume(self._open(), self._claim(fact))

    def check(self, condition: bool | str | Condition, note: str | None = None) -> None:
        """Nothing if it is proved, an error if it is refuted, and otherwise a check at run time."""
        _core.check(self._open(), self._claim(condition, note), note)

    def check_range(self, indices: Value, start: int | str | Dim, end: int | str | Dim) -> None:
        """Checks that each element is at least `start` and less than `end`."""
        _core.check_range(self._open(), self._value(indices), self._dim(start), self._dim(end))

    def bind(self, value: Value, name: str | None = None) -> int | Dim:
        """The one element of an integer tensor as a size, which expressions then know as `name`."""
        size: int | Dim = self._wrap(_core.bind(self._open(), self._value(value), name))
        return size

    def apply(self, op: str, /, *operands: object, **attributes: object) -> Any:
        """Gives a Value, or a tuple of them if the op has several results."""
        handle = self._open()
        arguments = [self._unwrap(operand, "operand") for operand in operands]
        arguments += [self._unwrap(given, self._kinds(op).get(name, "text")) for name, given in attributes.items()]
        results = tuple(Value(self, result) for result in _core.apply(handle, op, arguments, list(attributes)))
        return results if len(results) > 1 or op in _GIVE_LISTS else results[0]

    def call(self, function: Function, /, *inputs: object, **named_inputs: object) -> tuple[Value, ...]:
        """Adds a function's statements and weights to this one, and gives its results.

        Inputs go by position or by name. Calls of one function share its weights.
        """
        self._open()
        parameters = function.parameters
        given = _core.order_inputs(tuple(parameter.name for parameter in parameters), inputs, named_inputs)
        operands = [
            x if isinstance(x, Value) else self.apply("constant", value=x, dtype=parameter.dtype)
            for x, parameter in zip(given, parameters, strict=True)
        ]
        results = self.apply("call", *operands, body=function)
        return results if isinstance(results, tuple) else (results,)

    def finish(self, /, *results: Value, **named_results: Value) -> Function:
        handle = self._open()
        pairs = [*((None, result) for result in results), *named_results.items()]
        if not all(isinstance(result, Value) and result._scope is self for _, result in pairs):
            raise _core.Error("each result must be a Value of this builder")
        for name, result in pairs:
            _core.add_result(handle, result._handle, name)
        self._is_finished = True
        self._copies.clear()
        return Function(handle)

    def _open(self) -> _core._Function:
        self._require_live()
        if self._is_finished:
            raise _core.Error("this builder is finished")
        return self._handle

    def _kinds(self, op: str) -> dict[str, str]:
        for name, signature in self._host_ops().items():
            if re.fullmatch(f"{re.escape(name)}(_grad)*", op):
                return _kinds_in(signature)
        return _kinds_in(_builtin_signature(op))

    def _copy_of(self, function: Function) -> _core._Function:
        """An op takes only a function of the builder's own context."""
        if function not in self._copies:
            # Unlike text as it was parsed, the result of a pass keeps its source lines when it is copied.
            self._copies[function] = _core.copy_beside(self._handle, _core.with_weights(function._handle, [], []))
        return self._copies[function]

    def _value(self, value: object) -> _core._Value:
        if not isinstance(value, Value):
            raise _core.Error(f"expected a Value, not {type(value).__name__}")
        return value._handle

    def _claim(self, condition: bool | str | Condition, note: str | None = None) -> _core._Dim:
        if condition is False:
            raise _core.Error(
                f"{note or 'the condition is False'} (for dims, == only compares the expressions: see dims.equal)"
            )
        return self._condition(condition)

    def _unwrap(self, argument: object, kind: str) -> object:
        if isinstance(argument, Value | Dim):
            return argument._handle
        if isinstance(argument, Function):
            return self._copy_of(argument)
        if isinstance(argument, np.generic) or (kind == "literal" and isinstance(argument, np.ndarray)):
            return argument.tolist()
        if isinstance(argument, list | tuple):
            return [self._unwrap(item, kind) for item in argument]
        if isinstance(argument, str) and kind not in ("text", '"'):
            return argument.encode() if kind == "dtype" else self._dim(argument)
        return argument
