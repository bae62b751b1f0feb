"""Every op as a function, such as `ops.softmax(x, axis=-1)`. `help` shows its signature."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from . import _core, _dims, _graph


def _find_builder(arguments: Iterable[object]) -> _graph.Graph | None:
    for argument in arguments:
        if isinstance(argument, _graph.Value | _dims.Dim) and isinstance(argument._scope, _graph.Graph):
            return argument._scope
        if isinstance(argument, list | tuple) and (builder := _find_builder(argument)):
            return builder
    return None


def __dir__() -> list[str]:
    return _core.op_names()


def __getattr__(name: str) -> Callable[..., Any]:
    return _op(name)  # Type checkers do not see a __getattr__ that is decorated.


@functools.cache
def _op(name: str) -> Callable[..., Any]:
    try:
        return _applier(name, _core.describe(name))
    except _core.Error as error:
        raise AttributeError(str(error)) from None


def _applier(name: str, description: str) -> Callable[..., Any]:
    def op(*operands: object, **attributes: object) -> Any:
        builder = _find_builder([*operands, *attributes.values()])
        if builder is None:
            raise _core.Error(f"{name}: no argument is a Value or Dim; use Builder.apply({name!r}, ...)")
        return builder.apply(name, *operands, **attributes)

    op.__name__ = op.__qualname__ = name
    op.__doc__ = description
    return op
