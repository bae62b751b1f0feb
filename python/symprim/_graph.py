"""The parts of a function: values and nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._dims import Dim, Scope


def dtype_of(data: object) -> str:
    """Of an array or a tensor of any library. Python's floats become f32."""
    if hasattr(data, "dtype"):
        name = str(getattr(data.dtype, "name", data.dtype)).rpartition(".")[2]
    elif hasattr(data, "__dlpack__"):
        name = np.from_dlpack(data).dtype.name
    else:
        name = np.asarray(data).dtype.name.replace("float64", "float32")
    return name.replace("float", "f").replace("uint", "u").replace("int", "i")


class Graph(Scope):
    """A function, as its values and nodes see it. Only a Builder can add to it."""

    def __init__(self, handle: _core._Function) -> None:
        super().__init__(_core.shapes_of(handle))
        self._handle = handle

    def apply(self, op: str, /, *operands: object, **attributes: object) -> Any:
        self._require_live()
        raise _core.Error("this value is part of a finished function; only a Builder applies ops")

    def _host_ops(self) -> dict[str, str]:
        """The signature of each op that was registered when this function was started."""
        self._require_live()
        return {name: signature for name, signature, *_ in _core.ops_of(self._handle) if signature is not None}


def _operator(op: str, *, swapped: bool = False) -> Callable[[Value, Value | Dim | float], Value]:
    def operate(self: Value, other: Value | Dim | float) -> Value:
        result: Value = self._scope.apply(op, *((other, self) if swapped else (self, other)))
        return result

    return operate


class Value:
    """A tensor in a function. `==` asks whether two are the same one; `ops.equal` compares elements."""

    __array_ufunc__ = None

    def __init__(self, scope: Graph, handle: _core._Value) -> None:
        self._scope = scope
        self._capsule = handle

    @property
    def _handle(self) -> _core._Value:
        self._scope._require_live()
        return self._capsule

    @property
    def dtype(self) -> str:
        return _core.value_type(self._handle)[0]

    @property
    def shape(self) -> tuple[int | Dim, ...]:
        return tuple(
            dim if isinstance(dim, int) else Dim(self._scope, dim) for dim in _core.value_type(self._handle)[1]
        )

    @property
    def name(self) -> str | None:
        return _core.value_name(self._handle)

    def named(self, name: str) -> Value:
        """Gives it its name in dumps, unless it has one, and returns it."""
        _core.set_name(self._handle, name)
        return self

    def data(self) -> NDArray[Any] | None:
        """A copy of the elements of a weight, or of a constant of known numbers."""
        return _core.value_data(self._handle)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def __eq__(self, other: object) -> bool:
        return hash(self) == hash(other) if isinstance(other, Value) else NotImplemented

    def __hash__(self) -> int:
        return _core.address(self._capsule)

    def __bool__(self) -> bool:
        raise _core.Error("a Value has no truth until the function runs; use ops.where")

    def __neg__(self) -> Value:
        result: Value = self._scope.apply("neg", self)
        return result

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swapped=True)
    __matmul__ = _operator("matmul")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")


class Source(NamedTuple):
    """The op that the user wrote, the place or ONNX node that it was in, if known, and its line."""

    op: str
    place: str | None
    line: int


def _values_in(argument: object) -> Iterator[Value]:
    if isinstance(argument, Value):
        yield argument
    for item in argument if isinstance(argument, list) else ():
        yield from _values_in(item)


@functools.cache
def _primitives() -> set[str]:
    return set(filter(_core.is_primitive, _core.op_names()))


class Node:
    """A statement: a call of an op, or a `weight`, `assume`, `check`, `check_range` or `bind`."""

    op: str
    arguments: dict[str, Any]
    """Operands and attributes by name, in the signature's order, with defaults filled in."""
    operands: tuple[Value, ...]
    """Each Value in `arguments`."""
    results: tuple[Value, ...]
    source: Source

    def __init__(self, scope: Graph, handle: _core._Node) -> None:
        self._scope = scope
        self._handle = handle
        self.op, arguments, results, label, line = _core.node_parts(handle)
        self.arguments = {name: self._wrap(argument) for name, argument in arguments}
        self.operands = tuple(_values_in(list(self.arguments.values())))
        self.results = tuple(Value(scope, result) for result in results)
        op, _, place = label.partition(" '")
        self.source = Source(op, place[:-1] if place else None, line)

    @property
    def is_primitive(self) -> bool:
        return self.op.removeprefix("symprim.") in _primitives() and self.op not in self._scope._host_ops()

    def size_value(self, size: int | Dim) -> Value | None:
        """The integer tensor from which this node reads one of the sizes in its attributes."""
        value = _core.size_value(self._handle, self._scope._dim(size))
        return None if value is None else Value(self._scope, value)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(f'{name}={argument!r}' for name, argument in self.arguments.items())})"

    def _wrap(self, argument: Any) -> Any:
        if isinstance(argument, tuple):
            kind, handle = argument
            if kind == "function":
                from ._function import Function

                # A copy, since the body lasts no longer than its node.
                return Function(_core.copy_beside(handle, handle))
            return Value(self._scope, handle) if kind == "value" else self._scope._wrap(handle)
        return [self._wrap(item) for item in argument] if isinstance(argument, list) else argument
