"""PyTorch's symbolic numbers in one function: SymInts as dims, and its guards as facts."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import sympy
import torch

from .. import Builder, Condition, Dim, Error, Value, dims, ops

Size = int | Dim
SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool

# The keys of these tables are the names of SymPy's and PyTorch's classes of expression.
_INTEGERS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": lambda *sizes: functools.reduce(dims.maximum, sizes),
    "Min": lambda *sizes: functools.reduce(dims.minimum, sizes),
    "Abs": lambda size: dims.maximum(size, -size),
    "Identity": lambda size: size,
}
_COMPARISONS: dict[str, tuple[Callable[..., Any], str]] = {
    "Equality": (dims.equal, "equal"),
    "Unequality": (dims.not_equal, "not_equal"),
    "StrictLessThan": (operator.lt, "less"),
    "LessThan": (operator.le, "less_equal"),
    "StrictGreaterThan": (operator.gt, "greater"),
    "GreaterThan": (operator.ge, "greater_equal"),
}
_ROUNDINGS = {"TruncToInt": "trunc", "FloorToInt": "floor", "CeilToInt": "ceil", "RoundToInt": "round"}
_REALS = {
    **dict(Add="add", Mul="mul", Max="maximum", Min="minimum", Abs="abs", Pow="pow", FloatPow="pow"),
    **dict(FloatTrueDiv="div", IntTrueDiv="div", ToFloat="assign", TruncToFloat="trunc"),
    **{f"OpaqueUnaryFn_{op}": op for op in ("sqrt", "exp", "log", "log2", "sin", "cos", "tan", "tanh", "atan")},
}
_BITS = {"PowByNatural": "pow", **{f"BitwiseFn_bitwise_{op}": f"bitwise_{op}" for op in ("and", "or", "xor")}}

# A float that is a fraction of numbers no larger than this multiplies any size exactly.
_SIMPLE_FRACTION = 1 << 10
_HUGE = 1 << 62


class Unknown(Error):
    """An expression that needs a symbol which the function cannot get, or that has no translation."""


def symbolic_numbers(examples: Iterable[object]) -> Iterator[Any]:
    """Among the examples and their shapes."""
    numbers = (size for x in examples for size in (x.shape if isinstance(x, torch.Tensor) and not x.is_nested else [x]))
    return (number for number in numbers if isinstance(number, SYMBOLIC))


def symbols_in(examples: Iterable[object]) -> set[sympy.Symbol]:
    expressions = {number.node.expr for number in symbolic_numbers(examples)}
    return {symbol for expression in expressions for symbol in expression.free_symbols}


class Facts:
    """What PyTorch has made sure of before a graph runs. `examples` are the values that the graph records."""

    def __init__(self, examples: Sequence[object]) -> None:
        environment = next((number.node.shape_env for number in symbolic_numbers(examples)), None)
        self.ranges: Mapping[sympy.Expr, Any] = environment.var_to_range if environment else {}
        guards = (environment.replace(guard.expr) for guard in environment.guards) if environment else ()
        self.guards = list(dict.fromkeys(guards))
        self.in_shapes = symbols_in(x for x in examples if isinstance(x, torch.Tensor))

    def bounds(self, symbol: sympy.Expr) -> tuple[int | None, int | None]:
        found = self.ranges.get(symbol)
        low, high = (found.lower, found.upper) if found else (-_HUGE, _HUGE)
        return int(low) if low > -_HUGE else None, int(high) if high < _HUGE else None


class Sizes:
    """`find` is asked for an expression that cannot be made of known ones. It defines it, or raises Unknown."""

    def __init__(self, builder: Builder, facts: Facts, find: Callable[[sympy.Expr], None]) -> None:
        self._builder = builder
        self._facts = facts
        self._find = find
        self._known: dict[sympy.Expr, Any] = {}
        self._unlearned: list[sympy.Expr] = []
        self._waiting_guards = [(guard.free_symbols, guard) for guard in facts.guards]
        # What depends on the data of a tensor, and so cannot be in a parameter's type.
        self._from_data: set[sympy.Expr] = set()

    def of(self, number: Any) -> Any:
        """A SymInt as a dim, and a SymFloat or a SymBool as a 0-D value."""
        if not isinstance(number, SYMBOLIC):
            return number
        translate = self.dim if isinstance(number, torch.SymInt) else self.real
        return (self.truth if isinstance(number, torch.SymBool) else translate)(number.node.expr)

    def shape(self, sizes: Iterable[int | torch.SymInt]) -> list[Size]:
        return [size if isinstance(size, int) else self.dim(size.node.expr) for size in sizes]

    # ---- Where symbols come from

    def define(self, expression: sympy.Expr, meaning: Size | Value) -> None:
        """From the data of a tensor. What PyTorch knows of it is checked by the graph's own assertions."""
        self._known[expression] = meaning
        self._from_data |= {expression, *expression.free_symbols}

    def declare(self, expression: sympy.Expr, size: Size) -> None:
        """From the type of a parameter."""
        self._known[expression] = size
        self._unlearned.append(expression)

    def parameter(self, name: str, dtype: str, sizes: Iterable[int | torch.SymInt]) -> Value:
        """Its type names the sizes that cannot be written yet. Call `learn` afterwards."""
        expressions = [size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size) for size in sizes]
        # The compound ones go first, since they may need some of the symbols.
        written = {each: self._written(each) for each in sorted(expressions, key=lambda each: each.is_Symbol)}
        value = self._builder.parameter(name, dtype, [written[each] for each in expressions])
        for expression, size in zip(expressions, value.shape, strict=True):
            if not expression.is_Integer and expression not in self._known:
                self.declare(expression, size)
        return value

    def _written(self, expression: sympy.Expr) -> Size | str:
        if expression.is_Symbol and expression not in self._known:
            return str(expression.name)
        with contextlib.suppress(Unknown):
            size = self.dim(expression)
            if not self._from_data or not expression.has(*self._from_data):
                return size
        return "?"

    def learn(self) -> None:
        """Assumes PyTorch's ranges and guards, as far as the parameters have their symbols."""
        if not self._unlearned:
            return
        while self._unlearned:
            expression = self._unlearned.pop(0)
            size, (low, high) = self._known[expression], self._facts.bounds(expression)
            for fact in ([size >= low] if low else []) + ([] if high is None else [size <= high]):
                self._builder.assume(fact)
        ready = [guard for symbols, guard in self._waiting_guards if symbols <= self._known.keys()]
        self._waiting_guards = [pair for pair in self._waiting_guards if not pair[0] <= self._known.keys()]
        for guard in ready:
            with contextlib.suppress(Unknown):
                fact = self.condition(guard) if not guard.has(sympy.Float) else True
                if not dims.prove(fact):
                    self._builder.assume(fact)

    # ---- Integers

    def dim(self, expression: sympy.Expr) -> Size:
        if expression.is_Integer:
            return int(expression)
        if expression not in self._known:
            try:
                self._known[expression] = self._new_dim(expression)
            except Unknown:
                self._find(expression)
        size: Size = self._known[expression]
        return size

    def _new_dim(self, expression: sympy.Expr) -> Size:
        kind, parts = type(expression).__name__, expression.args
        if kind in ("Add", "Mul") and any(not part.as_coeff_Mul()[0].is_Integer for part in parts):
            numerator, denominator = expression.as_numer_denom()
            return self.dim(numerator) // self.dim(denominator)
        if kind in _INTEGERS:
            size: Size = _INTEGERS[kind](*map(self.dim, parts))
            return size
        if kind in ("Pow", "PowByNatural") and parts[1].is_Integer and parts[1] >= 0:
            return math.prod([self.dim(parts[0])] * int(parts[1]))
        if kind == "Piecewise" and len(parts) == 2 and parts[1].cond is sympy.true:
            return dims.select(self.condition(parts[0].cond), self.dim(parts[0].expr), self.dim(parts[1].expr))
        if kind in _ROUNDINGS:
            return self._rounded(expression, _ROUNDINGS[kind], parts[0])
        if kind in _BITS:
            operands = (self._builder.apply("constant", value=self.dim(part), dtype="i64") for part in parts)
            return self._bound(expression, self._builder.apply(_BITS[kind], *operands))
        raise Unknown(f"the size {expression} is not known")

    def _bound(self, expression: sympy.Expr, value: Value) -> Size:
        self._from_data.add(expression)
        return self._builder.bind(value)

    def _rounded(self, expression: sympy.Expr, op: str, real: sympy.Expr) -> Size:
        """Such as the int(2.0 * n) of an interpolation, which stays an expression where that is exact."""
        factor, rest = real.as_coeff_Mul()
        up, down = Fraction(float(factor)).as_integer_ratio()
        kind = type(rest).__name__
        if op != "round" and kind in ("ToFloat", "IntTrueDiv") and 0 < up * down <= _SIMPLE_FRACTION:
            top, bottom = self.dim(rest.args[0]) * up, down if kind == "ToFloat" else self.dim(rest.args[1])
            if (kind == "ToFloat" or factor == 1) and dims.prove(top >= 0) and dims.prove(bottom > 0):
                return -(-top // bottom) if op == "ceil" else top // bottom
        return self._bound(expression, ops.cast(self._builder.apply(op, self.real(real)), dtype="i64"))

    # ---- Floats and truths

    def real(self, expression: sympy.Expr) -> Value:
        kind = type(expression).__name__
        if expression.is_number or expression.is_integer:
            number = float(expression) if expression.is_number else self.dim(expression)
            value: Value = self._builder.apply("constant", value=number, dtype="f64")
        elif kind in _REALS and expression not in self._known:
            first, *others = map(self.real, expression.args)
            apply = functools.partial(self._builder.apply, _REALS[kind])
            value = functools.reduce(apply, others, first) if others else apply(first)
        else:
            if expression not in self._known:
                self._find(expression)
            value = self._known[expression]
        return value

    def condition(self, expression: sympy.Basic) -> bool | Condition:
        kind, parts = type(expression).__name__, expression.args
        if expression in (sympy.true, sympy.false):
            return bool(expression)
        condition: bool | Condition
        if kind in _COMPARISONS and all(part.is_integer for part in parts):
            condition = _COMPARISONS[kind][0](*map(self.dim, parts))
        elif kind in ("And", "Or"):
            condition = functools.reduce(operator.and_ if kind == "And" else operator.or_, map(self.condition, parts))
        elif kind == "Not":
            opposite = self.condition(parts[0])
            condition = ~opposite if isinstance(opposite, Condition) else not opposite
        else:
            raise Unknown(f"{expression} is no condition on sizes")
        return condition

    def truth(self, expression: sympy.Basic) -> Value:
        kind, parts = type(expression).__name__, expression.args
        value: Value
        if kind in _COMPARISONS and not all(part.is_integer for part in parts):
            value = self._builder.apply(_COMPARISONS[kind][1], *map(self.real, parts))
        elif kind in ("And", "Or"):
            value = functools.reduce(ops.logical_and if kind == "And" else ops.logical_or, map(self.truth, parts))
        else:
            value = self._builder.apply("constant", value=dims.select(self.condition(expression), 1, 0), dtype="i64")
        value = ops.cast(value, dtype="bool")
        return value
