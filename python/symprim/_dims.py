"""Symbolic sizes, conditions on them, and the prover."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from . import _core


class Scope:
    """What owns a set of symbols and the facts about them: a function, or a `Shapes`."""

    def __init__(self, shapes: _core._Shapes) -> None:
        self._shapes = shapes
        # What a callback was given is freed when it returns.
        self._has_expired = False

    def dim(self, size: int | str | Dim) -> Dim:
        """From a number, or an expression such as "2 * n + 1"."""
        dim = self._wrap(self._dim(size))
        if not isinstance(dim, Dim):
            raise _core.Error("expected an integer expression, not a condition")
        return dim

    def prove(self, condition: bool | str | Condition) -> bool | None:
        """True if the facts prove it, False if they refute it, and None if it is unknown."""
        return _core.prove(self._condition(condition))

    def _require_live(self) -> None:
        if self._has_expired:
            raise _core.Error("what a callback was given cannot be used after it has returned")

    def _dim(self, size: int | str | Expression) -> _core._Dim:
        self._require_live()
        if isinstance(size, Expression):
            if size._scope._identity() != self._identity():
                raise _core.Error("a dim belongs to another function")
            return size._handle
        if not isinstance(size, str | Integral):
            raise _core.Error(f"expected an integer, an expression or a Dim, not {type(size).__name__}")
        return _core.parse_dim(self._shapes, size if isinstance(size, str) else str(int(size)))

    def _condition(self, condition: bool | str | Condition) -> _core._Dim:
        if isinstance(condition, bool | np.bool_):
            return self._dim("0 == 0" if condition else "0 != 0")
        return self._dim(condition)

    def _identity(self) -> int:
        return _core.address(self._shapes)

    def _wrap(self, handle: int | _core._Dim) -> Any:
        if isinstance(handle, int):
            return handle
        return (Condition if _core.dim_parts(handle)[1] else Dim)(self, handle)


class Shapes(Scope):
    """Symbols and facts that belong to no function: the prover alone."""

    def __init__(self) -> None:
        super().__init__(_core.new_shapes())

    def assume(self, fact: bool | str | Condition) -> None:
        """Adds a fact. One that the earlier facts refute is an error."""
        _core.assume_of_shapes(self._shapes, self._condition(fact))

    def solve(self, sizes: Mapping[str | Dim, int]) -> None:
        """Finds the symbols' values at which each dim has its size, for `evaluate`."""
        _core.solve(self._shapes, [(self._dim(dim), size) for dim, size in sizes.items()])


class Expression:
    """What dims and conditions share. `==` asks whether two are the same expression."""

    __array_ufunc__ = None

    def __init__(self, scope: Scope, handle: _core._Dim) -> None:
        self._scope = scope
        self._capsule = handle

    @property
    def _handle(self) -> _core._Dim:
        self._scope._require_live()
        return self._capsule

    @property
    def kind(self) -> str:
        """Of its root, such as "symbol", "add", "floor_div" or "less"."""
        return _core.dim_parts(self._handle)[0]

    @property
    def operands(self) -> tuple[int | Dim | Condition, ...]:
        return tuple(map(self._scope._wrap, _core.dim_operands(self._handle)))

    def __repr__(self) -> str:
        return _core.dim_text(self._handle)

    def _key(self) -> object:
        kind, _, value, _ = _core.dim_parts(self._handle)
        return value if kind == "constant" else ("dim", _core.address(self._handle))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expression):
            return self._key() == other._key()
        return self._key() == int(other) if isinstance(other, Integral) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())


def combine(kind: str, *operands: Any) -> Any:
    """Of which one is an Expression."""
    scope = next(operand._scope for operand in operands if isinstance(operand, Expression))
    conditions = {"and": 2, "or": 2, "select": 1}.get(kind, 0)
    handles = [*map(scope._condition, operands[:conditions]), *map(scope._dim, operands[conditions:])]
    return scope._wrap(_core.combine_dims(kind, *handles))


def _operator(kind: str, *, swapped: bool = False) -> Callable[[Dim, int | Dim], Any]:
    def operate(self: Dim, other: int | Dim) -> Any:
        if not isinstance(other, Integral | Dim):
            return NotImplemented
        return combine(kind, *((other, self) if swapped else (self, other)))

    return operate


class Dim(Expression):
    """A size that is known only at run time. It may stand wherever a number may.

    `<`, `<=`, `>` and `>=` give a Condition. `==` does not: see `symprim.dims.equal`.
    """

    @property
    def name(self) -> str | None:
        """Of a symbol."""
        return _core.dim_parts(self._handle)[3]

    def simplify(self) -> int | Dim:
        """Under the facts as they stand now."""
        dim = Dim(self._scope, _core.simplify_dim(self._handle))
        return dim.evaluate() if dim.kind == "constant" else dim

    def bounds(self) -> tuple[int | None, int | None]:
        """The least and greatest value that can be proved, or None where there is no bound."""
        return _core.dim_bounds(self._handle)

    def evaluate(self) -> int:
        """At the values that `Shapes.solve` found."""
        return _core.evaluate_dim(self._handle)

    def __neg__(self) -> Dim:
        result: Dim = combine("mul", self, -1)
        return result

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __floordiv__, __rfloordiv__ = _operator("floor_div"), _operator("floor_div", swapped=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", swapped=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")


_OPPOSITES = {"equal": "not_equal", "less": "greater_equal", "greater": "less_equal", "and": "or"}
_OPPOSITES |= {opposite: kind for kind, opposite in _OPPOSITES.items()}


class Condition(Expression):
    """A claim about dims. `&`, `|` and `~` combine them. As a bool it must be proved or refuted."""

    def prove(self) -> bool | None:
        """True if the facts prove it, False if they refute it, and None if it is unknown."""
        return _core.prove(self._handle)

    def __bool__(self) -> bool:
        truth = self.prove()
        if truth is None:
            raise _core.Error(f"{self} is neither proved nor refuted; use prove(), or Builder.check")
        return truth

    def __and__(self, other: bool | Condition) -> Condition:
        result: Condition = combine("and", self, other)
        return result

    def __or__(self, other: bool | Condition) -> Condition:
        result: Condition = combine("or", self, other)
        return result

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Condition:
        parts = [self._scope._wrap(self._scope._dim(part)) for part in self.operands]
        result: Condition = combine(_OPPOSITES[self.kind], *(~p if isinstance(p, Condition) else p for p in parts))
        return result
