"""Convolutions, pools and resampling, and their gradients."""

from collections.abc import Callable
from typing import Any

from ... import Value, dims, ops
from .._sizes import Size
from .table import Call, along, define, rank, widened

_FILTERS = "linear", "nearest", "cubic"
_PADDINGS = "zeros", "border", "reflection"


def _convolve(c: Call, ending: str, operands: list[Value], options: Any) -> Any:
    stride, padding, dilation, is_transposed, extra, groups = options
    window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if is_transposed:
        return c.builder.apply(f"conv_transpose{ending}", *operands, output_padding=extra, **window)
    return c.builder.apply(f"conv{ending}", *operands, **window)


def _convolution(c: Call, x: Value, weight: Value, bias: Value | None, *options: Any) -> Any:
    y = _convolve(c, "", [x, weight], options)
    return y if bias is None else y + along(bias, 1, rank(y))


def _convolution_backward(c: Call, dy: Value, x: Value, weight: Value, bias_shape: Any, *options: Any) -> Any:
    return *_convolve(c, "_grad", [x, weight, dy], options[:-1]), ops.sum(dy, axis=[0, *range(2, rank(dy))])


# ---- Pools


def _images(c: Call, *xs: Value) -> list[Value]:
    """An op such as avg_pool2d also takes an image without a batch."""
    spatial_rank = 3 if "3d" in str(c.node.target) else 2
    return [x if rank(x) == spatial_rank + 2 else ops.unsqueeze(x, axis=0) for x in xs]


def _window(kernel: list[Size], stride: list[Size], padding: list[Size], ceil_mode: bool) -> dict[str, Any]:
    return {"kernel": kernel, "stride": stride or kernel, "padding": padding, "ceil_mode": ceil_mode}


def _max_window(kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> dict[str, Any]:
    return {**_window(kernel, stride, padding, ceil_mode), "dilation": dilation}


def _mean_window(kernel: Any, stride: Any, padding: Any, ceil_mode: bool, counts: bool, divisor: Any) -> dict[str, Any]:
    return {**_window(kernel, stride, padding, ceil_mode), "counts_padding": counts, "divisor": divisor}


def _add_at(c: Call, dy: Value, x: Value, places: Value) -> Any:
    dy, x, places = (ops.flatten(each, start_axis=2) for each in _images(c, dy, x, places))
    return ops.put_along_axis(ops.full_like(x, value=0), places, dy, axis=2, reduce="add")


def _max_pool_backward(c: Call, dy: Value, x: Value, *others: Any) -> Any:
    *options, places = others
    if places is not None:
        return _add_at(c, dy, x, places)
    x, dy = _images(c, x, dy)
    return ops.window_max_grad(x, [dy], **_max_window(*options))


# ---- Resampling


def _scales(c: Call, old: Any, new: Any, align_corners: bool, given: Any) -> Any:
    """ATen's filters always sit on pixel centres, and align_corners changes only their spacing."""
    if not align_corners and not any(given):
        return None
    scales = []
    for before, after, scale in zip(old, new, given, strict=True):
        if align_corners or not scale:
            scale = c.tensor(after - align_corners, "f64") / c.tensor(before - align_corners, "f64")
        is_unchanged = c.tensor(dims.select(dims.equal(before, after), 1, 0), "bool")
        scales.append(ops.where(is_unchanged, 1, c.tensor(scale, "f64")))
    return ops.stack(scales)


def _antialiased(mode: str) -> Callable[..., Any]:
    return lambda c, x, sizes, align_corners, *scales: ops.antialiased_resize(
        x, _scales(c, x.shape[2:], sizes, align_corners, scales), sizes=sizes, mode=mode
    )


def _antialiased_backward(mode: str) -> Callable[..., Any]:
    def rule(c: Call, dy: Value, sizes: list[Size], shape: list[Size], align_corners: bool, *given: Any) -> Any:
        scales = _scales(c, shape[2:], sizes, align_corners, given)
        gradients = ops.antialiased_resize_grad(c.full(0, dtype=dy.dtype), scales, dy, sizes=sizes, mode=mode)
        return gradients if scales is None else gradients[0]

    return rule


def _sampling(mode: int, padding: int, align_corners: bool) -> dict[str, Any]:
    return {"mode": _FILTERS[mode], "padding": _PADDINGS[padding], "align_corners": align_corners}


define(
    widened,
    {
        "convolution": _convolution,
        "convolution_backward": _convolution_backward,
        "max_pool2d_with_indices max_pool3d_with_indices": lambda c, x, *options: (
            ops.window_max(*_images(c, x), **_max_window(*options))
        ),
        "max_pool2d_with_indices_backward max_pool3d_with_indices_backward": _max_pool_backward,
        "avg_pool2d avg_pool3d": lambda c, x, *options: ops.window_mean(*_images(c, x), **_mean_window(*options)),
        "avg_pool2d_backward avg_pool3d_backward": lambda c, dy, x, *options: (
            ops.window_mean_grad(*_images(c, x, dy), **_mean_window(*options))
        ),
        "_adaptive_avg_pool2d _adaptive_avg_pool3d": lambda c, x, sizes: (
            ops.adaptive_avg_pool(*_images(c, x), sizes=sizes)
        ),
        "_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward": lambda c, dy, x: (
            ops.adaptive_avg_pool_grad(*_images(c, x, dy), sizes=_images(c, dy)[0].shape[2:])
        ),
        "adaptive_max_pool2d adaptive_max_pool3d": lambda c, x, sizes: ops.adaptive_max_pool(
            *_images(c, x), sizes=sizes
        ),
        "adaptive_max_pool2d_backward adaptive_max_pool3d_backward": _add_at,
        "_upsample_bilinear2d_aa": _antialiased("linear"),
        "_upsample_bicubic2d_aa": _antialiased("cubic"),
        "_upsample_bilinear2d_aa_backward": _antialiased_backward("linear"),
        "_upsample_bicubic2d_aa_backward": _antialiased_backward("cubic"),
        "grid_sampler_2d grid_sampler_3d": lambda c, x, grid, *options: ops.grid_sample(x, grid, **_sampling(*options)),
        "grid_sampler_2d_backward grid_sampler_3d_backward": lambda c, dy, x, grid, *options: (
            ops.grid_sample_grad(x, grid, dy, **_sampling(*options[:3]))
        ),
    },
)
