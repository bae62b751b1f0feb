"""Views, and copies that only move elements."""

from collections.abc import Callable
from typing import Any

from ... import Value, dims, ops
from .._layout import inverse, layout_of
from .._sizes import Size
from .table import Call, as_given, define, flat, move_axis, rank, refuse, vector

_OPEN_END = (1 << 63) - 1


def _transpose(c: Call, x: Value, first: int, second: int) -> Any:
    order = list(range(rank(x)))
    if order:
        order[first], order[second] = order[second], order[first]
    return ops.transpose(x, perm=order)


def _slice(c: Call, x: Value, axis: int, start: Size | None, end: Size | None, step: Size = 1) -> Any:
    return ops.slice(x, axes=[axis], starts=[start], ends=[None if end == _OPEN_END else end], steps=[step])


def _from_start(index: Size, size: Size) -> Size:
    return dims.select(index < 0, index + size, index)


def _place(c: Call, index: Size, size: Size) -> Size:
    c.builder.check((index >= -size) & (index < size), "an index is out of range")
    return _from_start(index, size)


def _select(c: Call, x: Value, axis: int, index: Size) -> Any:
    index = _place(c, index, x.shape[axis])
    return _slice(c, x, axis, index, index + 1)


def _unslice(c: Call, x: Value, axis: int, start: Size | None, step: Size) -> Any:
    """x among zeros, where a slice of the result would read it."""
    size = c.shape[axis]
    start = dims.minimum(dims.maximum(_from_start(start or 0, size), 0), size)
    return ops.unslice(x, axes=[axis], starts=[start], sizes=[size], steps=[step])


def _slice_scatter(c: Call, x: Value, part: Value, axis: int, start: Size | None, end: Size | None, step: Size) -> Any:
    if step == 1:
        end = x.shape[axis] if end in (None, _OPEN_END) else end
        return ops.slice_scatter(x, c.tensor(part), axis=axis, start=start or 0, end=end)
    is_new = _unslice(c, c.full(True, part.shape, "bool"), axis, start, step)
    return ops.where(is_new, _unslice(c, c.tensor(part), axis, start, step), x)


def _select_scatter(c: Call, x: Value, part: Value, axis: int, index: Size) -> Any:
    index = _place(c, index, x.shape[axis])
    return _slice_scatter(c, x, ops.unsqueeze(part, axis=axis), axis, index, index + 1, 1)


def _split(c: Call, x: Value, axis: int) -> Any:
    return ops.split(x, sections=[c.shape_of(i)[axis] for i in range(len(c.recorded))], axis=axis)


def _concat(c: Call, xs: list[Value], axis: int) -> Any:
    """An empty vector may stand beside tensors of any rank."""
    return ops.concat([c.tensor(x) for x in xs if x.shape != (0,)], axis=axis)


def _roll(c: Call, x: Value, shifts: list[Size], axes: list[int]) -> Any:
    for shift, axis in zip(shifts, axes or [0], strict=True):
        x = ops.roll(vector(x) if axes else flat(x), shifts=[shift], axes=[axis])
    return x


def _unfold(c: Call, x: Value, axis: int, size: Size, step: Size) -> Any:
    x = vector(x)
    return move_axis(ops.unfold(x, axis=axis, size=size, step=step), axis % rank(x) + 1, -1)


def _fold(c: Call, dy: Value, shape: list[Size], axis: int, size: Size, step: Size) -> Any:
    if not shape:
        return ops.sum(dy)
    return ops.fold(move_axis(dy, -1, axis % len(shape) + 1), axis=axis % len(shape), length=shape[axis], step=step)


def _widths(x: Value, pairs: list[Size]) -> dict[str, list[Size]]:
    """ATen lists the last axis first."""
    rest: list[Size] = [0] * (rank(x) - len(pairs) // 2)
    return {"before": rest + pairs[-2::-2], "after": rest + pairs[::-2]}


def _through(c: Call, x: Value, part: Value, view: Callable[[Value], Value]) -> Any:
    """x with the part written to one of its views."""
    places = view(ops.reshape(c.iota(flat(x).shape[0]), shape=x.shape))
    return ops.reshape(ops.scatter(flat(x), places, ops.expand(c.tensor(part), shape=places.shape)), shape=x.shape)


def _offset(c: Call, given: Size | None) -> Size:
    offset: Size = c.translator.sizes.of(c.node.args[0].meta["val"].storage_offset()) if given is None else given
    return offset


def _as_strided(c: Call, x: Value, shape: list[Size], strides: list[Size], offset: Size | None) -> Any:
    return ops.as_strided(c.translator.storage(c.node.args[0]), shape=shape, strides=strides, offset=_offset(c, offset))


def _as_strided_scatter(
    c: Call, x: Value, part: Value, shape: list[Size], strides: list[Size], offset: Size | None
) -> Any:
    layout = layout_of(c.node.args[0].meta["val"])
    if not layout.is_dense or layout.repeated or _offset(c, None) != 0:
        refuse("the tensor is not the whole of its storage")
    stored = ops.transpose(x, perm=layout.order)
    stored = _through(c, stored, part, lambda x: ops.as_strided(x, shape=shape, strides=strides, offset=offset or 0))
    return ops.transpose(stored, perm=inverse(layout.order))


def _diagonal(c: Call, x: Value, offset: int, first: int, second: int) -> Any:
    return ops.diagonal(x, offset=offset, axis1=first, axis2=second)


def _resize(c: Call, x: Value, *_: object) -> Any:
    """The elements past the old ones are not defined."""
    count = flat(c.full(0)).shape[0]
    stored = flat(ops.transpose(x, perm=layout_of(c.node.args[0].meta["val"]).order))
    order = layout_of(c.recorded[0]).order
    stored = ops.pad(stored, before=[0], after=[count - stored.shape[0]])
    return ops.transpose(ops.reshape(stored, shape=[c.shape[axis] for axis in order]), perm=inverse(order))


def _with_copies(names: str) -> str:
    """Each view has a twin that copies."""
    return " ".join(
        f"{name} {op}_copy{dot}{overloads}" for name in names.split() for op, dot, overloads in [name.partition(".")]
    )


_VIEWS: dict[str, Callable[..., Any]] = {
    "view squeeze.default|dim|dims unsqueeze _reshape_alias": lambda c, x, *_: x,
    "expand": lambda c, x, *_: c.full(x),
    "permute": lambda c, x, order: ops.transpose(x, perm=[axis % rank(x) for axis in order]),
    "transpose.int": _transpose,
    "t": lambda c, x: _transpose(c, x, 0, -1),
    "slice.Tensor": _slice,
    "select.int": _select,
    "split.Tensor split_with_sizes": lambda c, x, sizes, axis: _split(c, x, axis),
    "unbind.int": lambda c, x, axis: ops.unstack(x, num=len(c.recorded), axis=axis),
    "view.dtype": lambda c, x, dtype: ops.bitcast(x, dtype=c.dtype),
    "unfold": _unfold,
    "diagonal": _diagonal,
    "as_strided": _as_strided,
}

define(as_given, {_with_copies(names): rule for names, rule in _VIEWS.items()})
define(
    as_given,
    {
        "alias detach lift_fresh _unsafe_view prims.view_of prims.split_dim prims.collapse_view": lambda c, x, *_: x,
        "prims.broadcast_in_dim": lambda c, x, shape, axes: c.full(
            ops.reshape(x, shape=[x.shape[axes.index(i)] if i in axes else 1 for i in range(len(shape))])
        ),
        "unsafe_split.Tensor unsafe_split_with_sizes": lambda c, x, sizes, axis: _split(c, x, axis),
        "cat": _concat,
        "stack": lambda c, xs, axis: ops.stack([c.tensor(x) for x in xs], axis=axis),
        "repeat": lambda c, x, repeats: ops.tile(x, repeats=repeats),
        "flip": lambda c, x, axes: ops.flip(vector(x), axes=axes),
        "roll": _roll,
        "tril": lambda c, x, offset: ops.tril(x, offset=offset),
        "triu": lambda c, x, offset: ops.triu(x, offset=offset),
        "resize resize_as": _resize,
        "constant_pad_nd": lambda c, x, pairs, value: ops.pad(x, **_widths(x, pairs), value=value),
        "reflection_pad1d reflection_pad2d reflection_pad3d": lambda c, x, pairs: (
            ops.pad(x, **_widths(x, pairs), mode="reflect")
        ),
        "replication_pad1d replication_pad2d replication_pad3d": lambda c, x, pairs: (
            ops.pad(x, **_widths(x, pairs), mode="edge")
        ),
        # Writes to views
        "slice_scatter": _slice_scatter,
        "select_scatter": _select_scatter,
        "diagonal_scatter": lambda c, x, part, *where: _through(c, x, part, lambda x: _diagonal(c, x, *where)),
        "as_strided_scatter": _as_strided_scatter,
        # Gradients
        "slice_backward": lambda c, dy, shape, axis, start, end, step: _unslice(c, dy, axis, start, step),
        "select_backward": lambda c, dy, shape, axis, index: _unslice(c, ops.unsqueeze(dy, axis=axis), axis, index, 1),
        "diagonal_backward": lambda c, dy, shape, *where: _through(c, c.full(0), dy, lambda x: _diagonal(c, x, *where)),
        "unfold_backward": _fold,
        "reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward": lambda c, dy, x, pairs: (
            ops.pad_grad(x, dy, **_widths(x, pairs), mode="reflect")
        ),
        "replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward": lambda c, dy, x, pairs: (
            ops.pad_grad(x, dy, **_widths(x, pairs), mode="edge")
        ),
    },
)
