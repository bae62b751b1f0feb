"""Reading and writing by index."""

import functools
from typing import Any, NamedTuple

from ... import Value, dims, ops
from .._layout import inverse
from .._sizes import Size
from .table import Call, along, as_given, cast, define, flat, rank, vector, widened

_REDUCTIONS = {"add": "sum", "multiply": "prod", "amax": "max", "amin": "min"}
_SUM, _MEAN, _MAX = range(3)  # The modes of an embedding bag.


def _counting(x: Value) -> Value:
    """In a type that can be added."""
    return cast(x, "i32") if x.dtype == "bool" else x


# ---- NumPy's advanced indexing


class _Indexing(NamedTuple):
    order: list[int]
    """Of x's axes, with those that are indexed first."""
    places: Value
    """As gather_nd takes them."""
    result_order: list[int]
    """Of the axes that gather_nd gives. Indices of adjacent axes leave theirs in place."""


def _indexing(x: Value, indices: list[Value | None]) -> _Indexing:
    columns: list[Value | None] = []
    for index in indices:
        is_mask = index is not None and index.dtype in ("bool", "u8")
        columns += (
            ops.unstack(ops.nonzero(index), num=rank(index), axis=1) if index is not None and is_mask else [index]
        )
    given = {axis: cast(index, "i64") for axis, index in enumerate(columns) if index is not None}
    shape = functools.reduce(ops.add, given.values()).shape
    places = ops.stack([ops.expand(index, shape=shape) for index in given.values()], axis=-1)
    others = [axis for axis in range(rank(x)) if axis not in given]
    before = min(given) if max(given) - min(given) < len(given) else 0
    new, kept = list(range(len(shape))), list(range(len(shape), len(shape) + len(others)))
    return _Indexing([*given, *others], places, kept[:before] + new + kept[before:])


def _index(c: Call, x: Value, indices: list[Value | None]) -> Any:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and given[0][1].dtype in ("i32", "i64"):
        return ops.gather(x, given[0][1], axis=given[0][0])
    order, places, result_order = _indexing(x, indices)
    return ops.transpose(ops.gather_nd(ops.transpose(x, perm=order), places), perm=result_order)


def _index_put(c: Call, x: Value, indices: list[Value | None], values: Value, accumulates: bool) -> Any:
    values = c.tensor(values)
    if accumulates:
        x, values = _counting(x), _counting(values)
    *skipped, mask = indices
    if mask is not None and mask.dtype == "bool" and skipped == [None] * len(skipped) and set(values.shape) <= {1}:
        mask = ops.reshape(mask, shape=[*mask.shape, *[1] * (rank(x) - len(skipped) - rank(mask))])
        value = ops.reshape(values, shape=[])
        return ops.where(mask, x + value if accumulates else value, x)
    order, places, result_order = _indexing(x, indices)
    values = ops.reshape(values, shape=([1] * len(result_order) + list(values.shape))[rank(values) :])
    write = ops.scatter_nd_add if accumulates else ops.index_put
    written = write(ops.transpose(x, perm=order), places, ops.transpose(values, perm=inverse(result_order)))
    return ops.transpose(written, perm=inverse(order))


# ---- Along one axis


def _scatter(c: Call, x: Value, axis: int, index: Value, source: Any, reduce: str = "", keeps: bool = True) -> Any:
    """The source may be a number, or larger than the indices."""
    x, index = vector(x), vector(index)
    if 0 in index.shape:
        return x
    source = c.tensor(source)
    if source.shape:
        source = ops.slice(source, axes=list(range(rank(x))), starts=[0] * rank(x), ends=index.shape)
    index, source = c.positions(index, x.shape[axis]), ops.expand(source, shape=index.shape)
    if not reduce:
        return ops.put_along_axis(x, index, source, axis=axis)
    reduce = _REDUCTIONS.get(reduce, reduce)
    return ops.scatter_reduce(_counting(x), index, _counting(source), axis=axis, reduce=reduce, include_self=keeps)


def _scatter_slices(c: Call, x: Value, axis: int, index: Value, source: Any, *how: Any) -> Any:
    x, index = vector(x), flat(index)
    shape = [index.shape[0] if i == axis % rank(x) else size for i, size in enumerate(x.shape)]
    return _scatter(c, x, axis, ops.expand(along(index, axis, rank(x)), shape=shape), source, *how)


def _index_fill(c: Call, x: Value, axis: int, index: Value, value: Any) -> Any:
    x = vector(x)
    is_filled = ops.scatter(c.full(False, [x.shape[axis]], "bool"), index, c.full(True, index.shape, "bool"))
    return ops.where(along(is_filled, axis, rank(x)), c.tensor(value), x)


def _put(c: Call, x: Value, index: Value, source: Value, accumulates: bool) -> Any:
    write = ops.index_add if accumulates else ops.scatter
    return write(_counting(flat(x)), flat(index), _counting(flat(source)))


def _repeat_interleave(c: Call, repeats: Value, count: Size | None) -> Any:
    c.require(repeats >= 0, "a count of repeats is negative")
    total = c.builder.bind(ops.sum(cast(repeats, "i64")))
    return ops.searchsorted(ops.cumsum(cast(repeats, "i64"), axis=0), c.iota(total), right=True)


def _nonzero_static(c: Call, x: Value, count: Size, fill: int) -> Any:
    found = ops.nonzero(x)
    return ops.pad(found, before=[0, 0], after=[count - found.shape[0], 0], value=fill)


def _bincount(c: Call, x: Value, weights: Value | None, least: Size) -> Any:
    count = dims.maximum(
        c.builder.bind(ops.reduce_max(ops.pad(cast(x, "i64"), before=[1], after=[0], value=-1))) + 1, least
    )
    weights = c.full(1 if weights is None else weights, x.shape)
    return ops.index_add(c.full(0, [count]), c.positions(cast(x, "i64"), count), weights)


# ---- Embeddings


def _embedding_backward(c: Call, dy: Value, index: Value, count: Size, padding: Size, by_frequency: bool) -> Any:
    if by_frequency:
        uses = ops.index_add(c.full(0, [count], dy.dtype), index, c.full(1, index.shape, dy.dtype))
        dy = dy / ops.unsqueeze(ops.gather(uses, index), axis=-1)
    if padding != -1:
        dy = ops.where(ops.unsqueeze(ops.equal(index, padding), axis=-1), 0, dy)
    return ops.index_add(c.full(0, dtype=dy.dtype), index, dy)


def _bags(c: Call, index: Value, offsets: Value, padding: int, count: Size) -> Any:
    """Each index's bag. Padding, and what lies past the last bag, go to a spare one."""
    bags = ops.searchsorted(cast(offsets, "i64"), c.iota(index.shape[0]), right=True) - 1
    return ops.where(ops.equal(index, padding), count, bags)


def _without_spare(x: Value) -> Any:
    return ops.slice(x, axes=[0], starts=[0], ends=[-1])


def _bag_sizes(c: Call, bags: Value, count: Size) -> Any:
    return ops.index_add(c.full(0, [count + 1], "i64"), bags, c.full(1, bags.shape, "i64"))


def _embedding_bag(c: Call, table: Value, index: Value, offsets: Value, *options: Any) -> Any:
    """Its second and third results only serve its gradient, whose rule here does not read them."""
    _, mode, _, weights, _, padding = options
    count, width = c.shape
    bags, rows = _bags(c, index, offsets, padding, count), ops.embedding(c.positions(index, table.shape[0]), table)
    rows = rows if weights is None else rows * ops.unsqueeze(weights, axis=1)
    spread = functools.partial(ops.expand, shape=rows.shape)
    reduce = functools.partial(ops.scatter_reduce, axis=0, include_self=False)
    places, zeros = spread(ops.unsqueeze(bags, axis=1)), c.full(0, [count + 1, width], table.dtype)
    y = reduce(zeros, places, rows, reduce=("sum", "mean", "max")[mode])
    winners = 0
    if mode == _MAX:
        at = ops.where(ops.equal(rows, ops.gather(y, bags)), along(c.iota(index.shape[0]), 0, 2), index.shape[0])
        first = reduce(c.full(index.shape[0], zeros.shape, "i64"), places, at, reduce="min")
        winners = _without_spare(ops.gather(ops.pad(index, before=[0], after=[1]), first))
    sizes = ops.pad(_without_spare(_bag_sizes(c, bags, count)), before=[0], after=[c.shape_of(2)[0] - count])
    return _without_spare(y), ops.minimum(bags, count - 1) if c.shape_of(1) != [0] else 0, sizes, winners


def _bag_gradients(c: Call, dy: Value, index: Value, offsets: Value, padding: int) -> Any:
    """Of each index's row, and its bag."""
    bags = _bags(c, index, offsets, padding, dy.shape[0])
    return ops.gather(ops.pad(dy, before=[0, 0], after=[1, 0]), bags), bags


def _embedding_bag_backward(c: Call, dy: Value, index: Value, offsets: Value, *others: Any) -> Any:
    _, _, winners, count, by_frequency, mode, _, weights, padding = others
    rows, bags = _bag_gradients(c, dy, index, offsets, padding)
    sizes = cast(_bag_sizes(c, bags, dy.shape[0]), dy.dtype)
    if mode == _MAX:
        dy = ops.where(ops.unsqueeze(_without_spare(sizes) > 0, axis=1), dy, 0)
        return ops.put_along_axis(c.full(0, dtype=dy.dtype), winners, dy, axis=0, reduce="add")
    if mode == _MEAN:
        rows = rows / ops.unsqueeze(ops.gather(sizes, bags), axis=1)
    rows = rows if weights is None else rows * ops.unsqueeze(weights, axis=1)
    return _embedding_backward(c, rows, index, count, -1, by_frequency)


define(
    as_given,
    {
        "index.Tensor _unsafe_index.Tensor": _index,
        "index_put _unsafe_index_put": _index_put,
        "_index_put_impl": lambda c, x, indices, values, adds, unsafe: _index_put(c, x, indices, values, adds),
        "index_select": lambda c, x, axis, index: (
            ops.gather(vector(x), c.positions(flat(index), vector(x).shape[axis]), axis=axis)
        ),
        "gather": lambda c, x, axis, index: (
            ops.take_along_axis(vector(x), c.positions(vector(index), vector(x).shape[axis]), axis=axis)
        ),
        "take": lambda c, x, index: ops.gather(flat(x), index),
        "put": _put,
        "scatter.src|value": lambda c, x, axis, index, source: _scatter(c, x, axis, index, source),
        "scatter.reduce|value_reduce": lambda c, x, axis, index, source, how: _scatter(c, x, axis, index, source, how),
        "scatter_add": lambda c, x, axis, index, source: _scatter(c, x, axis, index, source, "sum"),
        "scatter_reduce.two": _scatter,
        "index_copy index_reduce": _scatter_slices,
        "index_add": lambda c, x, axis, index, source, alpha: (
            _scatter_slices(c, x, axis, index, source if alpha == 1 else source * c.tensor(alpha), "sum")
        ),
        "index_fill.int_Scalar|int_Tensor": _index_fill,
        "masked_select": lambda c, x, mask: ops.masked_select(x, mask),
        "masked_scatter": lambda c, x, mask, source: ops.masked_scatter(x, mask, source),
        "masked_scatter_backward": lambda c, dy, mask, shape: ops.masked_scatter_grad(dy, mask, c.full(0), dy)[1],
        "nonzero": lambda c, x: ops.nonzero(x),
        "nonzero_static": _nonzero_static,
        "repeat_interleave.Tensor": _repeat_interleave,
        "bincount": _bincount,
        "embedding": lambda c, table, index, *_: ops.embedding(c.positions(index, table.shape[0]), table),
    },
)
define(
    widened,
    {
        "embedding_dense_backward": _embedding_backward,
        "_embedding_bag _embedding_bag_forward_only": _embedding_bag,
        "_embedding_bag_backward": _embedding_bag_backward,
        "_embedding_bag_per_sample_weights_backward": lambda c, dy, table, index, offsets, bags, mode, padding: (
            ops.dot(_bag_gradients(c, dy, index, offsets, padding)[0], ops.embedding(index, table))
        ),
    },
)
