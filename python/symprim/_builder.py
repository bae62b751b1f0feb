"""Building a function from Python calls."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _core
from ._function import Function

_GIVE_LISTS = {"split", "unstack", "meshgrid"}


@functools.cache
def _kinds(op: str) -> dict[str, str]:
    """From each attribute's name to the first word of its kind."""
    return dict(re.findall(r'(\w+): ("|\w+)', _core.describe(op).partition("\n")[0]))


class Builder:
    """Gathers parameters and ops, until `finish` makes them a Function."""

    def __init__(self) -> None:
        self._handle = _core.new_function()
        self._is_finished = False

    def parameter(self, name: str, dtype: str, shape: Sequence[int | str | Dim]) -> Value:
        """A dim may be an expression, such as "2 * n + 1", or "?"."""
        self._require_open()
        return Value(
            self,
            _core.add_parameter(self._handle, name, dtype, [self._dim(size) for size in shape]),
        )

    def assume(self, fact: str) -> None:
        self._require_open()
        _core.assume(self._handle, fact)

    def apply(self, op: str, /, *operands: object, **attributes: object) -> Any:
        """Gives a Value, or a tuple of them if the op has several results."""
        self._require_open()
        arguments = [self._unwrap(operand, "operand") for operand in operands]
        arguments += [self._unwrap(given, _kinds(op).get(name, "text")) for name, given in attributes.items()]
        results = tuple(Value(self, result) for result in _core.apply(self._handle, op, arguments, list(attributes)))
        return results if len(results) > 1 or op in _GIVE_LISTS else results[0]

    def finish(self, *results: Value) -> Function:
        self._require_open()
        if not all(isinstance(result, Value) and result._builder is self for result in results):
            raise _core.Error("each result must be a Value of this builder")
        for result in results:
            _core.add_result(self._handle, result._handle)
        self._is_finished = True
        return Function(self._handle)

    def _require_open(self) -> None:
        if self._is_finished:
            raise _core.Error("this builder is finished")

    def _dim(self, size: int | str | Dim) -> _core._Dim:
        return size._handle if isinstance(size, Dim) else _core.parse_dim(self._handle, str(size))

    def _unwrap(self, argument: object, kind: str) -> object:
        if isinstance(argument, Value | Dim):
            return argument._handle
        if isinstance(argument, np.generic) or (kind == "literal" and isinstance(argument, np.ndarray)):
            return argument.tolist()
        if isinstance(argument, list | tuple):
            return [self._unwrap(item, kind) for item in argument]
        if isinstance(argument, str) and kind not in ("text", '"'):
            return argument.encode() if kind == "dtype" else self._dim(argument)
        return argument


def _dim_operator(symbol: str, *, swapped: bool = False) -> Callable[[Dim, int | Dim], Dim]:
    def operate(self: Dim, other: int | Dim) -> Dim:
        if not isinstance(other, int | Dim):
            return NotImplemented
        a, b = self._handle, self._builder._dim(other)
        return Dim(self._builder, _core.combine_dims(symbol, *((b, a) if swapped else (a, b))))

    return operate


class Dim:
    """A size that is known only at run time. It may stand wherever a number may."""

    def __init__(self, builder: Builder, handle: _core._Dim) -> None:
        self._builder = builder
        self._handle = handle

    def __repr__(self) -> str:
        return _core.dim_text(self._handle)

    __add__ = __radd__ = _dim_operator("+")
    __mul__ = __rmul__ = _dim_operator("*")
    __sub__, __rsub__ = _dim_operator("-"), _dim_operator("-", swapped=True)
    __floordiv__, __rfloordiv__ = _dim_operator("/"), _dim_operator("/", swapped=True)
    __mod__, __rmod__ = _dim_operator("%"), _dim_operator("%", swapped=True)


def _operator(op: str, *, swapped: bool = False) -> Callable[[Value, Value | Dim | float], Value]:
    def operate(self: Value, other: Value | Dim | float) -> Value:
        result: Value = self._builder.apply(op, *((other, self) if swapped else (self, other)))
        return result

    return operate


class Value:
    """A tensor in a function that is being built."""

    __array_ufunc__ = None

    def __init__(self, builder: Builder, handle: _core._Value) -> None:
        self._builder = builder
        self._handle = handle

    @property
    def dtype(self) -> str:
        return _core.value_type(self._handle)[0]

    @property
    def shape(self) -> tuple[int | Dim, ...]:
        dims = (Dim(self._builder, dim) for dim in _core.value_type(self._handle)[1])
        return tuple(int(repr(dim)) if repr(dim).isdigit() else dim for dim in dims)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def __bool__(self) -> bool:
        raise _core.Error("a Value has no truth until the function runs; use ops.where")

    def __neg__(self) -> Value:
        result: Value = self._builder.apply("neg", self)
        return result

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swapped=True)
    __matmul__ = _operator("matmul")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
