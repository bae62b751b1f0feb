"""What Python's operators cannot say about sizes. Each function takes integers and dims alike."""

from ._core import Error as _Error
from ._dims import Condition, Dim
from ._dims import combine as _combine

__all__ = ["broadcast", "equal", "maximum", "minimum", "not_equal", "prove", "select"]


def equal(a: int | Dim, b: int | Dim) -> bool | Condition:
    """That the two have the same value. `a == b` only says whether they are the same expression."""
    return _combine("equal", a, b) if isinstance(a, Dim) or isinstance(b, Dim) else a == b


def not_equal(a: int | Dim, b: int | Dim) -> bool | Condition:
    return _combine("not_equal", a, b) if isinstance(a, Dim) or isinstance(b, Dim) else a != b


def minimum(a: int | Dim, b: int | Dim) -> int | Dim:
    return _combine("min", a, b) if isinstance(a, Dim) or isinstance(b, Dim) else min(a, b)


def maximum(a: int | Dim, b: int | Dim) -> int | Dim:
    return _combine("max", a, b) if isinstance(a, Dim) or isinstance(b, Dim) else max(a, b)


def broadcast(a: int | Dim, b: int | Dim) -> int | Dim:
    """The two must be equal, or one of them 1. This adds no check of that."""
    if isinstance(a, Dim) or isinstance(b, Dim):
        result: Dim = _combine("broadcast", a, b)
        return result
    if a != b and 1 not in (a, b):
        raise _Error(f"{a} and {b} differ, and neither is 1")
    return b if a == 1 else a


def select(condition: bool | Condition, if_true: int | Dim, if_false: int | Dim) -> int | Dim:
    if isinstance(condition, Condition):
        result: Dim = _combine("select", condition, if_true, if_false)
        return result
    return if_true if condition else if_false


def prove(condition: bool | Condition) -> bool | None:
    """True if the facts prove it, False if they refute it, and None if it is unknown."""
    return condition.prove() if isinstance(condition, Condition) else bool(condition)
