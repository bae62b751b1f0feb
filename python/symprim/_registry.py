"""Ops and rules of the user's own."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from . import _core, ops
from ._builder import Builder
from ._graph import Node, Value

_Callback = Callable[..., Any]


class _Definition(NamedTuple):
    """In the order that `_core.set_ops` reads."""

    name: str
    signature: str | None
    rule: _Callback | None
    gradient: _Callback | None
    opaque: bool = False
    run: _Callback | None = None
    onnx_domain: str | None = None
    onnx_name: str | None = None


_definitions: tuple[_Definition, ...] = ()
_lock = threading.RLock()


def _replace(is_outdated: Callable[[_Definition], bool], *new: _Definition) -> None:
    global _definitions
    with _lock:
        definitions = (*(old for old in _definitions if not is_outdated(old)), *new)
        _core.set_ops(definitions)
        _definitions = definitions


def register_op(
    name: str,
    signature: str,
    rule: _Callback,
    *,
    gradient: _Callback | None = None,
    opaque: bool = False,
    run: _Callback | None = None,
    onnx: tuple[str, str] | None = None,
) -> _Callback:
    """Adds an op for the functions that are started from now on, and returns what applies it.

    `signature` is such as "x: float, bias: float?, *, axis: int = -1". Callbacks get those by name.
    `rule(builder, ...)` gives the result, or several. `gradient(builder, dy, ...)` gives one for each
    tensor operand, or None for zero; without it, the gradient follows from the rule. An `opaque` op is
    never decomposed, and only the types of its rule's results count; `run(...)` computes it on NumPy
    arrays. `onnx` is the domain and name of the ONNX nodes that become this op.
    """
    if run and not opaque:
        raise _core.Error("only an opaque op is given to `run`; any other runs as its rule")
    rules = _as_rule(rule), _as_gradient(gradient)
    _replace(lambda old: old.name == name, _Definition(name, signature, *rules, opaque, _as_run(run), *(onnx or ())))
    return ops._applier(name, f"{name}({signature})")


def register_rule(op: str, rule: _Callback | None = None, *, gradient: _Callback | None = None) -> None:
    """Replaces the rule or the gradient of an op, in the functions that are started from now on.

    A primitive's rule is used where `decompose(only=True)` does not keep it.
    """
    _replace(lambda _: False, _Definition(op, None, _as_rule(rule), _as_gradient(gradient)))


def unregister(op: str) -> None:
    """Undoes each `register_op` and `register_rule` of that name. Functions that exist keep them."""
    if all(definition.name != op for definition in _definitions):
        raise _core.Error(f"nothing is registered for {op!r}")
    _replace(lambda old: old.name == op)


class _RuleBuilder(Builder):
    """Adds to the function in which a rule runs."""

    def __init__(self, handle: _core._Function) -> None:
        self._start(handle)

    def finish(self, /, *results: Value, **named_results: Value) -> Any:
        raise _core.Error("a rule returns its results, and does not finish its builder")


@contextlib.contextmanager
def _borrowed(function: _core._Function) -> Iterator[Builder]:
    builder = _RuleBuilder(function)
    try:
        yield builder
    finally:
        builder._has_expired = True


def _listed(results: object) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def _as_rule(rule: _Callback | None) -> _Callback | None:
    if rule is None:
        return None

    def call(function: _core._Function, node: _core._Node) -> None:
        with _borrowed(function) as builder:
            for result in _listed(rule(builder, **Node(builder, node).arguments)):
                _core.add_result(function, builder._value(result), None)

    return call


def _as_gradient(gradient: _Callback | None) -> _Callback | None:
    if gradient is None:
        return None

    def call(function: _core._Function, handle: _core._Node, given: list[_core._Value | None]) -> list[object]:
        with _borrowed(function) as builder:
            node = Node(builder, handle)
            dy = tuple(None if value is None else Value(builder, value) for value in given)
            dx = _listed(gradient(builder, dy if len(dy) > 1 else dy[0], **node.arguments))
            if len(dx) != len(node.operands):
                raise _core.Error(f"{node.op} has {len(node.operands)} operands, but its gradient gave {len(dx)}")
            return [None if value is None else builder._value(value) for value in dx]

    return call


def _with_arrays(argument: Any, arrays: Iterator[NDArray[Any]]) -> Any:
    if isinstance(argument, list):
        return [_with_arrays(item, arrays) for item in argument]
    if not isinstance(argument, tuple):
        return argument
    kind, handle = argument
    if kind == "value":
        return next(arrays)
    if isinstance(handle, int):
        return handle
    raise _core.Error("`run` cannot be given a symbolic attribute; pass that size as an operand")


def _as_run(run: _Callback | None) -> _Callback | None:
    if run is None:
        return None

    def call(node: _core._Node, operands: list[NDArray[Any]]) -> list[object]:
        op, arguments, results, *_ = _core.node_parts(node)
        arrays = iter(operands)
        found = run(**{name: _with_arrays(argument, arrays) for name, argument in arguments})
        found = _listed(found) if len(results) > 1 or isinstance(found, tuple) else [found]
        if len(found) != len(results):
            raise _core.Error(f"{op} has {len(results)} results, but `run` gave {len(found)}")
        return list(found)

    return call
