"""Arithmetic, comparisons and activations."""

import math
from typing import Any

from ... import Value, ops
from .table import Call, as_given, binary, cast, compared, define, is_float, promoted, unary, unified

_POWERS = {0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}


def _divisor(c: Call, y: Value) -> Value:
    if not is_float(y.dtype):
        c.require(y, "an integer is divided by zero")
    return y


def _divide(c: Call, x: Value, y: Value, mode: str | None) -> Any:
    if mode == "floor":
        return ops.floor_div(x, _divisor(c, y))
    if mode == "trunc":
        return ops.trunc(x / y) if is_float(x.dtype) else ops.floor_div(x - ops.fmod(x, y), _divisor(c, y))
    return x / y


def _power(c: Call, x: Value, y: Value) -> Any:
    """Eager has these cases too, and so its -inf to the power 0.5 is NaN."""
    exponent = c.node.args[1]
    if is_float(x.dtype) and exponent in _POWERS:
        return c.builder.apply(_POWERS[exponent], x)
    return 1 / (x * x) if is_float(x.dtype) and exponent == -2 else x**y


def _clamp(c: Call, x: Value, low: Value | None, high: Value | None) -> Any:
    x = x if low is None else ops.maximum(x, low)
    return x if high is None else ops.minimum(x, high)


def _elu_backward(c: Call, dy: Value, alpha: Value, scale: Value, inner: Value, is_result: bool, x: Value) -> Any:
    below = x + alpha * scale if is_result else alpha * scale * ops.exp(x * inner)
    return dy * ops.where(x <= 0, below * inner, scale)


def _bits(x: Value) -> Any:
    return ops.bitcast(x, dtype=f"i{x.dtype[-2:]}")


def _is_signed(x: Value) -> Any:
    return _bits(x) < 0 if is_float(x.dtype) else x < 0


def _next_after(c: Call, x: Value, y: Value) -> Any:
    """The bits of floats of one sign count up from zero."""
    bits = _bits(ops.where(ops.equal(x, 0), ops.where(y < 0, -ops.abs(x), ops.abs(x)), x))
    stepped = ops.bitcast(ops.where(ops.equal(x < y, bits < 0), bits - 1, bits + 1), dtype=x.dtype)
    return ops.where(ops.logical_or(x < y, x > y), stepped, ops.where(ops.isnan(x), x, y))


def _frexp(c: Call, x: Value) -> Any:
    """In f64, after a scaling that leaves no number subnormal."""
    x = cast(x, "f64")
    is_tiny, is_ordinary = ops.abs(x) < 1, ops.logical_and(ops.isfinite(x), ops.not_equal(x, 0))
    bits = _bits(ops.where(is_tiny, x * 2.0**64, x))
    field = ops.bitwise_and(ops.shift_right(bits, 52), 0x7FF) - 1022
    fraction = ops.bitcast(bits - ops.shift_left(field, 52), dtype="f64")
    return ops.where(is_ordinary, fraction, x), ops.where(is_ordinary, ops.where(is_tiny, field - 64, field), 0)


_SAME_NAME = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor hardsigmoid hardswish log
    log10 log1p log2 mish neg reciprocal relu round rsqrt sigmoid sign silu sin sinh sqrt square tan tanh trunc"""

define(promoted, {name: unary(name) for name in _SAME_NAME.split()})
define(promoted, {name: binary(name) for name in ["atan2", "fmax", "fmin", "hypot", "logaddexp", "maximum", "minimum"]})
define(
    promoted,
    {
        "add.Tensor|Scalar": lambda c, x, y, alpha: x + y * alpha,
        "sub.Tensor|Scalar": lambda c, x, y, alpha: x - y * alpha,
        "rsub.Tensor|Scalar": lambda c, x, y, alpha: y - x * alpha,
        "mul.Tensor|Scalar": binary("mul"),
        "div.Tensor|Scalar true_divide.Tensor": binary("div"),
        "div.Tensor_mode|Scalar_mode": _divide,
        "floor_divide.default|Scalar": lambda c, x, y: _divide(c, x, y, "floor"),
        "remainder.Tensor|Scalar|Scalar_Tensor": lambda c, x, y: ops.mod(x, _divisor(c, y)),
        "fmod.Tensor|Scalar": lambda c, x, y: ops.fmod(x, _divisor(c, y)),
        "pow.Tensor_Tensor|Scalar": binary("pow"),
        "pow.Tensor_Scalar": _power,
        "exp2": lambda c, x: 2**x,
        "lgamma": unary("lgamma"),
        "digamma": unary("polygamma"),
        "polygamma": lambda c, order, x: ops.polygamma(x, order=order),
        "special_zeta.default|self_scalar|other_scalar": binary("zeta"),
        "copysign.Tensor|Scalar": lambda c, x, y: ops.where(_is_signed(y), -ops.abs(x), ops.abs(x)),
        "sgn": unary("sign"),
        "lerp.Tensor|Scalar": lambda c, x, y, weight: ops.lerp(x, y, weight),
        "addcmul": lambda c, x, y, z, factor: x + factor * y * z,
        "addcdiv": lambda c, x, y, z, factor: x + factor * y / z,
        "clamp.default|Tensor hardtanh": _clamp,
        "clamp_min.default|Tensor": binary("maximum"),
        "clamp_max.default|Tensor": binary("minimum"),
        # Activations
        "gelu": lambda c, x, kind: ops.gelu(x, approximate=kind == "tanh"),
        "leaky_relu _prelu_kernel": binary("prelu"),
        "elu": lambda c, x, alpha, scale, inner: scale * ops.where(x > 0, x, alpha * ops.expm1(x * inner)),
        "softplus": lambda c, x, beta, limit: ops.where(x * beta > limit, x, ops.softplus(x * beta) / beta),
        "threshold": lambda c, x, limit, value: ops.where(x <= limit, value, x),
        "log_sigmoid_forward": lambda c, x: (ops.log_sigmoid(x), ops.exp(-ops.abs(x))),
        "glu": lambda c, x, axis: ops.glu(x, axis=axis),
        # Their gradients
        "gelu_backward": lambda c, dy, x, kind: ops.gelu_grad(x, dy, approximate=kind == "tanh"),
        "silu_backward": lambda c, dy, x: ops.silu_grad(x, dy),
        "mish_backward": lambda c, dy, x: ops.mish_grad(x, dy),
        "log_sigmoid_backward": lambda c, dy, x, buffer: ops.log_sigmoid_grad(x, dy),
        "glu_backward": lambda c, dy, x, axis: ops.glu_grad(x, dy, axis=axis),
        "sigmoid_backward": lambda c, dy, y: dy * (y * (1 - y)),
        "tanh_backward": lambda c, dy, y: dy * (1 - y * y),
        "threshold_backward": lambda c, dy, x, limit: ops.where(x <= limit, 0, dy),
        "leaky_relu_backward": lambda c, dy, x, slope, is_result: ops.where(x > 0, dy, dy * slope),
        "hardtanh_backward": lambda c, dy, x, low, high: ops.where(ops.logical_or(x <= low, x >= high), 0, dy),
        "softplus_backward": lambda c, dy, x, beta, limit: ops.where(x * beta > limit, dy, dy * ops.sigmoid(x * beta)),
        "elu_backward": _elu_backward,
        "round.decimals": lambda c, x, places: (
            ops.round(x * math.pow(10, places)) / math.pow(10, places)
            if places >= 0
            else ops.round(x / math.pow(10, -places)) * math.pow(10, -places)
        ),
    },
)
define(
    unified,
    {
        "bitwise_not": unary("bitwise_not"),
        "bitwise_and.Tensor|Scalar|Scalar_Tensor": binary("bitwise_and"),
        "bitwise_or.Tensor|Scalar|Scalar_Tensor": binary("bitwise_or"),
        "bitwise_xor.Tensor|Scalar|Scalar_Tensor": binary("bitwise_xor"),
        "bitwise_left_shift.Tensor|Tensor_Scalar|Scalar_Tensor __lshift__.Tensor|Scalar": binary("shift_left"),
        "bitwise_right_shift.Tensor|Tensor_Scalar|Scalar_Tensor __rshift__.Tensor|Scalar": binary("shift_right"),
        "nextafter": _next_after,
        "logical_not": unary("logical_not"),
        "logical_and": binary("logical_and"),
        "logical_or": binary("logical_or"),
        "logical_xor": binary("logical_xor"),
    },
)
define(
    compared,
    {
        "eq.Tensor|Scalar": binary("equal"),
        "ne.Tensor|Scalar": binary("not_equal"),
        "lt.Tensor|Scalar": binary("less"),
        "le.Tensor|Scalar": binary("less_equal"),
        "gt.Tensor|Scalar": binary("greater"),
        "ge.Tensor|Scalar": binary("greater_equal"),
    },
)
define(
    as_given,
    {
        "isnan": unary("isnan"),
        "isinf": unary("isinf"),
        "signbit": lambda c, x: False if x.dtype == "bool" else _is_signed(x),
        "frexp.Tensor": _frexp,
        "where.self": lambda c, mask, x, y: ops.where(cast(mask, "bool"), c.tensor(x), c.tensor(y)),
        "masked_fill.Tensor|Scalar": lambda c, x, mask, value: ops.where(mask, c.tensor(value), x),
    },
)
