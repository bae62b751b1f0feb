"""Products, softmax, attention, norms and losses, and their gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import Value, ops
from .._sizes import Size
from .table import Call, along, binary, cast, define, flat, move_axis, promoted, rank, refuse, widened

_REDUCTIONS = "none", "mean", "sum"
_NO_LABEL = -(1 << 62)

# ---- Products


def _add_product(c: Call, x: Value, product: Value, beta: Any, alpha: Any) -> Any:
    """With a beta of 0, even a NaN in x is ignored."""
    product = product * c.tensor(alpha, product.dtype)
    return c.full(product) if beta == 0 else product + x * c.tensor(beta, x.dtype)


def _trilinear(c: Call, *arguments: Any) -> Any:
    xs, missing, summed = arguments[:3], arguments[3:6], arguments[6]
    letters = "abcdefghijklmnop"[: rank(xs[0]) + len(missing[0])]

    def without(axes: list[int]) -> str:
        return "".join(x for i, x in enumerate(letters) if {i, i - len(letters)}.isdisjoint(axes))

    return ops.einsum(xs, equation=f"{','.join(map(without, missing))}->{without(summed)}")


# ---- Attention


def _attention_options(rate: float, causal: bool, scale: float | None) -> Any:
    if rate or scale == 0:
        refuse("it has no rule for dropout, or for a scale of 0")
    return {"causal": causal, "scale": scale}


def _attention(c: Call, q: Value, k: Value, v: Value, rate: float, causal: bool, mask: Any, scale: Any) -> Any:
    """And the logsumexp of the scores, which the gradient's rule here does without."""
    y = ops.attention(q, k, v, mask, **_attention_options(rate, causal, scale))
    if not c.uses(1):
        return y, None
    scores = q @ move_axis(ops.repeat_interleave(k, repeats=q.shape[1] // k.shape[1], axis=1), -1, -2)
    scores = _affine(scores, scale or ops.rsqrt(c.tensor(q.shape[-1], q.dtype)), mask)
    if causal:
        scores = ops.where(ops.tril(c.full(True, scores.shape[-2:], "bool")), scores, -math.inf)
    totals = ops.logsumexp(scores, axis=-1)
    return y, ops.where(totals > -math.inf, totals, 0)


def _attention_backward(c: Call, dy: Value, q: Value, k: Value, v: Value, y: Any, totals: Any, *options: Any) -> Any:
    rate, causal, mask, scale = options
    return ops.attention_grad(q, k, v, mask, dy, **_attention_options(rate, causal, scale))[:3]


# ---- Norms. ATen's also give their statistics, so that their gradients need no pass to find them.


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _standardized(x: Value, axes: Sequence[int], epsilon: float) -> Any:
    """And the mean, and the inverse of the deviation."""
    variance = ops.var(x, axis=list(axes), keepdim=True)
    mean = ops.mean(x, axis=list(axes), keepdim=True)
    return ops.standardize(x, axis=list(axes), epsilon=epsilon), mean, ops.rsqrt(variance + epsilon)


def _through_statistics(dy: Value, y: Value, factor: Value, axes: Sequence[int]) -> Any:
    """The gradient of x, given that of the standardized y = (x - mean) * factor."""
    mean = functools.partial(ops.mean, axis=list(axes), keepdim=True)
    return (dy - mean(dy) - y * mean(dy * y)) * factor


def _affine_gradients(dy: Value, y: Value, axes: Sequence[int]) -> Any:
    return (ops.sum(dy * y, axis=list(axes)), ops.sum(dy, axis=list(axes))) if axes else (dy * y, dy)


def _layer_norm(c: Call, x: Value, shape: list[Size], weight: Any, bias: Any, epsilon: float) -> Any:
    y, *statistics = _standardized(x, range(rank(x) - len(shape), rank(x)), epsilon)
    return _affine(y, weight, bias), *statistics


def _layer_norm_backward(
    c: Call, dy: Value, x: Value, shape: list[Size], mean: Value, factor: Value, *rest: Any
) -> Any:
    y, first = (x - mean) * factor, rank(x) - len(shape)
    dx = _through_statistics(_affine(dy, rest[0], None), y, factor, range(first, rank(x)))
    return dx, *_affine_gradients(dy, y, range(first))


def _channels(x: Value, *vectors: Value | None) -> Any:
    return [None if vector is None else along(vector, 1, rank(x)) for vector in vectors]


def _other_axes(x: Value) -> list[int]:
    return [0, *range(2, rank(x))]


def _group_norm(c: Call, x: Value, weight: Any, bias: Any, *sizes: Any) -> Any:
    batch, channels, pixels, groups, epsilon = sizes
    y, *statistics = _standardized(ops.reshape(x, shape=[batch, groups, channels // groups, pixels]), [2, 3], epsilon)
    return _affine(ops.reshape(y, shape=x.shape), *_channels(x, weight, bias)), *statistics


def _group_norm_backward(c: Call, dy: Value, x: Value, mean: Value, factor: Value, weight: Any, *sizes: Any) -> Any:
    batch, channels, pixels, groups, _ = sizes
    grouped = functools.partial(ops.reshape, shape=[batch, groups, channels // groups, pixels])
    mean, factor = (ops.reshape(each, shape=[batch, groups, 1, 1]) for each in (mean, factor))
    y = (grouped(x) - mean) * factor
    dx = _through_statistics(grouped(_affine(dy, *_channels(x, weight, None))), y, factor, [2, 3])
    return dx, *_affine_gradients(grouped(dy), y, [0, 3])


def _batch_norm(c: Call, x: Value, weight: Any, bias: Any, mean: Any, variance: Any, *options: Any) -> Any:
    """And the statistics of the batch, and then the running ones."""
    is_training, momentum, epsilon = options
    weight, bias = _channels(x, weight, bias)
    if not is_training:
        factor = _affine(ops.rsqrt(along(variance, 1, rank(x)) + epsilon), weight, None)
        return _affine(x - along(mean, 1, rank(x)), factor, bias), 0, 0, mean, variance
    y, *statistics = _standardized(x, _other_axes(x), epsilon)
    if mean is not None:
        unbiased = ops.var(x, axis=_other_axes(x), keepdim=True, correction=1)
        mean = momentum * flat(statistics[0]) + (1 - momentum) * mean
        variance = momentum * flat(unbiased) + (1 - momentum) * variance
    return _affine(y, weight, bias), *statistics, mean, variance


def _batch_norm_backward(c: Call, dy: Value, x: Value, weight: Any, *others: Any) -> Any:
    running_mean, running_variance, mean, factor, is_training, epsilon, _ = others
    if not is_training:
        mean, factor = running_mean, ops.rsqrt(running_variance + epsilon)
    mean, factor, weight = _channels(x, mean, factor, weight)
    y, scale = (x - mean) * factor, _affine(factor, weight, None)
    dx = _through_statistics(dy, y, scale, _other_axes(x)) if is_training else dy * scale
    return dx, *_affine_gradients(dy, y, _other_axes(x))


# ---- Losses


def _reduced(losses: Value, reduction: int) -> Any:
    return (ops.assign, ops.mean, ops.sum)[reduction](losses)


def _labels(labels: Value, ignored: Size) -> tuple[Value, int]:
    """And the one that is ignored, as a constant."""
    labels = cast(labels, "i64")
    if isinstance(ignored, int):
        return labels, ignored
    return ops.where(ops.equal(labels, ignored), _NO_LABEL, labels), _NO_LABEL


def _nll_loss(c: Call, x: Value, labels: Value, weight: Any, reduction: int, ignored: Size, *dy: Value) -> Any:
    """With `dy`, its gradient."""
    if rank(x) == 1:
        x, labels = ops.unsqueeze(x, axis=0), ops.reshape(labels, shape=[1])
        reduction = reduction or _REDUCTIONS.index("sum")
    op = "nll_loss_grad" if dy else "nll_loss"
    labels, ignored = _labels(labels, ignored)
    return c.builder.apply(op, x, labels, weight, *dy, ignore_index=ignored, reduction=_REDUCTIONS[reduction])


def _nll_loss_forward(c: Call, x: Value, labels: Value, weight: Any, reduction: int, ignored: Size) -> Any:
    total = _nll_loss(c, c.full(-1, x.shape, x.dtype), labels, weight, _REDUCTIONS.index("sum"), ignored)
    return _nll_loss(c, x, labels, weight, reduction, ignored), total if reduction or rank(x) == 1 else 0


def _nll_loss_backward(c: Call, dy: Value, x: Value, labels: Value, weight: Any, *options: Any) -> Any:
    gradients = _nll_loss(c, x, labels, weight, *options[:2], dy)
    return gradients if weight is None else gradients[0]


def _cross_entropy(op: str) -> Callable[..., Any]:
    def rule(c: Call, x: Value, labels: Value, reduction: int, ignored: Size, *dy: Value) -> Any:
        labels, ignored = _labels(labels, ignored)
        return c.builder.apply(op, x, labels, *dy, ignore_index=ignored, reduction=_REDUCTIONS[reduction])

    return rule


def _bce(c: Call, p: Value, target: Value, weight: Any, reduction: int) -> Any:
    c.require(ops.logical_and(p >= 0, p <= 1), "a probability must be from 0 to 1")
    return _reduced(_affine(ops.bce_loss(p, target, reduction="none"), weight, None), reduction)


def _bce_with_logits(c: Call, x: Value, target: Value, weight: Any, positive: Any, reduction: int) -> Any:
    losses = ops.bce_with_logits(x, target, reduction="none")
    losses = losses if positive is None else losses - (positive - 1) * target * ops.log_sigmoid(x)
    return _reduced(_affine(losses, weight, None), reduction)


define(
    promoted,
    {
        "mm.default|dtype bmm.default|dtype mv dot vdot _int_mm": binary("matmul"),
        "_softmax": lambda c, x, axis, to_float: ops.softmax(x, axis=axis),
        "_safe_softmax": lambda c, x, axis: ops.safe_softmax(x, axis=axis),
        "_log_softmax": lambda c, x, axis, to_float: ops.log_softmax(x, axis=axis),
        "_softmax_backward_data": lambda c, dy, y, axis, dtype: y * (dy - ops.sum(dy * y, axis=axis, keepdim=True)),
        "_log_softmax_backward_data": lambda c, dy, y, axis, dtype: dy
        - ops.exp(y) * ops.sum(dy, axis=axis, keepdim=True),
    },
)
define(
    widened,
    {
        "addmm baddbmm addmv": lambda c, x, y, z, beta, alpha: _add_product(c, x, y @ z, beta, alpha),
        "addbmm": lambda c, x, y, z, beta, alpha: _add_product(c, x, ops.sum(y @ z, axis=0), beta, alpha),
        "_trilinear": _trilinear,
        "_scaled_dot_product_flash_attention_for_cpu": _attention,
        "_scaled_dot_product_flash_attention_for_cpu_backward": _attention_backward,
        "native_layer_norm": _layer_norm,
        "native_layer_norm_backward": _layer_norm_backward,
        "native_group_norm": _group_norm,
        "native_group_norm_backward": _group_norm_backward,
        "_native_batch_norm_legit_functional": _batch_norm,
        "_native_batch_norm_legit.no_stats": lambda c, x, w, b, *options: _batch_norm(c, x, w, b, None, None, *options),
        "_native_batch_norm_legit_no_training": lambda c, *others: _batch_norm(c, *others[:5], False, *others[5:]),
        "native_batch_norm_backward": _batch_norm_backward,
        "nll_loss_forward nll_loss2d_forward": _nll_loss_forward,
        "nll_loss_backward nll_loss2d_backward": _nll_loss_backward,
        "cross_entropy": _cross_entropy("cross_entropy"),
        "cross_entropy_backward": _cross_entropy("cross_entropy_grad"),
        "mse_loss": lambda c, x, target, reduction: ops.mse_loss(x, target, reduction=_REDUCTIONS[reduction]),
        "mse_loss_backward": lambda c, dy, x, target, reduction: (
            ops.mse_loss_grad(c.full(x, dtype=x.dtype), target, dy, reduction=_REDUCTIONS[reduction])[0]
        ),
        "huber_loss": lambda c, x, target, reduction, delta: (
            ops.huber_loss(x, target, delta=delta, reduction=_REDUCTIONS[reduction])
        ),
        "huber_loss_backward": lambda c, dy, x, target, reduction, delta: (
            ops.huber_loss_grad(c.full(x, dtype=x.dtype), target, dy, delta=delta, reduction=_REDUCTIONS[reduction])[0]
        ),
        "binary_cross_entropy": _bce,
        "binary_cross_entropy_with_logits": _bce_with_logits,
    },
)
