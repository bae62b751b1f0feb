"""Reductions, scans, sorting and searching."""

from collections.abc import Callable
from typing import Any

from ... import Value, ops
from .table import Call, along, as_given, cast, compared, define, flat, promoted, rank, vector, widened


def _over(op: str) -> Callable[..., Any]:
    """No axes mean all of them."""
    return lambda c, x, axes=None, keeps=False: c.builder.apply(op, x, axis=None if axes == [] else axes, keepdim=keeps)


def _whole(op: str) -> Callable[..., Any]:
    return lambda c, x: c.builder.apply(op, x)


def _truth(op: str) -> Callable[..., Any]:
    return lambda c, x, axes, keeps: cast(x, "bool") if axes == [] else _over(op)(c, x, axes, keeps)


def _spread(op: str) -> Callable[..., Any]:
    return lambda c, x, axes, correction, keeps: c.builder.apply(
        op, x, axis=axes or None, keepdim=keeps, correction=1 if correction is None else correction
    )


def _with_mean(op: str) -> Callable[..., Any]:
    return lambda c, x, axes, correction, keeps: (_spread(op)(c, x, axes, correction, keeps), _over("mean")(c, x, axes))


def _with_position(op: str) -> Callable[..., Any]:
    return lambda c, x, axis, keeps: (_over(op)(c, x, axis), _over(f"arg{op}")(c, x, axis))


def _sort(c: Call, x: Value, axis: int, descending: bool) -> Any:
    return ops.sort(x, axis=axis, descending=descending), ops.argsort(x, axis=axis, descending=descending)


def _median(c: Call, x: Value, axis: int, skips_nan: bool) -> Any:
    """NaN sorts last, and the first NaN is the median unless they are skipped."""
    size, numbers = x.shape[axis], ops.sum(cast(ops.equal(x, x), "i64"), axis=axis, keepdim=True)
    if size == 0:
        return float("nan"), 0
    middle = ops.floor_div(ops.where(numbers > 0, numbers, size) - 1, 2)
    place = middle if skips_nan else ops.where(numbers < size, numbers, middle)
    index = ops.take_along_axis(ops.argsort(x, axis=axis), place, axis=axis)
    return ops.take_along_axis(x, index, axis=axis), index


def _running(c: Call, x: Value, keys: Value, axis: int) -> Any:
    """The elements of x where the keys last reached their running maximum, and those positions."""
    leads = ops.logical_or(ops.equal(keys, ops.cummax(keys, axis=axis)), ops.isnan(keys))
    index = ops.cummax(ops.where(leads, along(c.iota(x.shape[axis]), axis, rank(x)), 0), axis=axis)
    return ops.take_along_axis(x, index, axis=axis), index


def _reversed(x: Value) -> Any:
    return -x if "f" in x.dtype else ops.bitwise_not(x)


def _searchsorted(c: Call, edges: Value, x: Value, is_i32: bool, right: bool, side: str | None, sorter: Any) -> Any:
    return ops.searchsorted(edges, x, right=right or side == "right")  # It needs no order among the edges.


def _unique(c: Call, x: Value, wants_places: bool, wants_counts: bool, consecutive: bool) -> Any:
    distinct, places, counts = ops.unique(x, consecutive=consecutive)
    return distinct, places if wants_places else 0, counts if wants_counts else 0


def _differences(x: Value, y: Value) -> Any:
    return ops.unsqueeze(x, axis=-2) - ops.unsqueeze(y, axis=-3)


def _upper_triangle(c: Call, x: Value) -> Any:
    """The row and the column of each pair of x's rows."""
    count = x.shape[0]
    pairs = ops.reshape(ops.nonzero(ops.triu(c.full(True, [count, count], "bool"), offset=1)), shape=[-1, 2])
    return ops.unstack(pairs, num=2, axis=1)


def _distance_slopes(differences: Value, dy: Value, p: float) -> Any:
    """For an infinite p, ATen gives each of the tied differences the whole gradient."""
    if p == float("inf"):
        is_largest = ops.equal(ops.abs(differences), ops.max(ops.abs(differences), axis=-1, keepdim=True))
        return ops.where(is_largest, ops.sign(differences) * ops.unsqueeze(dy, axis=-1), 0)
    return ops.where(ops.equal(differences, 0), 0, ops.p_norm_grad(differences, dy, axis=-1, p=p))


def _cdist_backward(c: Call, dy: Value, x: Value, y: Value, p: float, distances: Value) -> Any:
    """Of an empty batch, the result has x's shape and not the broadcast one."""
    return 0 if 0 in dy.shape else ops.sum(_distance_slopes(_differences(x, y), dy, p), axis=-2)


def _pdist(c: Call, x: Value, p: float) -> Any:
    first, second = _upper_triangle(c, x)
    return ops.p_norm(ops.gather(x, first) - ops.gather(x, second), axis=-1, p=p)


def _pdist_backward(c: Call, dy: Value, x: Value, p: float, y: Value) -> Any:
    first, second = (ops.reshape(index, shape=dy.shape) for index in _upper_triangle(c, x))
    slopes = _distance_slopes(ops.gather(x, first) - ops.gather(x, second), dy, p)
    return ops.index_add(ops.index_add(c.full(0, dtype=x.dtype), first, slopes), second, -slopes)


define(
    promoted,
    {
        "sum mean prod": lambda c, x: c.builder.apply(c.node.target._opname, x),
        "sum.dim_IntList": _over("sum"),
        "mean.dim": _over("mean"),
        "prod.dim_int": _over("prod"),
        "logsumexp": _over("logsumexp"),
        "cumsum": lambda c, x, axis: ops.cumsum(x, axis=axis),
        "cumprod": lambda c, x, axis: ops.cumprod(x, axis=axis),
        "logcumsumexp": lambda c, x, axis: ops.logcumsumexp(x, axis=axis),
    },
)
define(
    widened,
    {
        "var.correction": _spread("var"),
        "std.correction": _spread("std"),
        "var_mean.correction": _with_mean("var"),
        "std_mean.correction": _with_mean("std"),
        "linalg_vector_norm norm.ScalarOpt_dim|ScalarOpt_dim_dtype": lambda c, x, p, axes, keeps: (
            ops.p_norm(x, axis=axes or None, p=2 if p is None else p)
        ),
        "_cdist_forward": lambda c, x, y, p, mode: ops.p_norm(_differences(x, y), axis=-1, p=p),
        "_cdist_backward": _cdist_backward,
        "_pdist_forward": _pdist,
        "_pdist_backward": _pdist_backward,
    },
)
define(
    as_given,
    {
        "max": _whole("max"),
        "min": _whole("min"),
        "any": _whole("any"),
        "all": _whole("all"),
        "amax": _over("max"),
        "amin": _over("min"),
        "argmax": _over("argmax"),
        "argmin": _over("argmin"),
        "any.dim|dims": _truth("any"),
        "all.dim|dims": _truth("all"),
        "max.dim": _with_position("max"),
        "min.dim": _with_position("min"),
        "cummax": lambda c, x, axis: _running(c, vector(x), vector(x), axis),
        "cummin": lambda c, x, axis: _running(c, vector(x), _reversed(vector(x)), axis),
        "sort": _sort,
        "sort.stable": lambda c, x, stable, axis, descending: _sort(c, x, axis, descending),
        "topk": lambda c, x, k, axis, largest, is_sorted: ops.topk(vector(x), k=k, axis=axis, largest=largest),
        "kthvalue": lambda c, x, k, axis, keeps: ops.kthvalue(x, k=k, axis=axis),
        "mode": lambda c, x, axis, keeps: ops.mode(vector(x), axis=axis),
        "median": lambda c, x: _median(c, flat(x), 0, False)[0],
        "nanmedian": lambda c, x: _median(c, flat(x), 0, True)[0],
        "median.dim": lambda c, x, axis, keeps: _median(c, vector(x), axis, False),
        "nanmedian.dim": lambda c, x, axis, keeps: _median(c, vector(x), axis, True),
        "_unique2": lambda c, x, is_sorted, places, counts: _unique(c, x, places, counts, False),
        "unique_consecutive": lambda c, x, places, counts: _unique(c, x, places, counts, True),
    },
)
define(
    compared,
    {
        "searchsorted.Tensor|Scalar": _searchsorted,
        "bucketize.Tensor|Scalar": lambda c, x, edges, is_i32, right: ops.searchsorted(edges, x, right=right),
    },
)
