"""New tensors, random ones, copies, numbers read from tensors, and assertions."""

from typing import Any

from ... import Value, dims, ops
from .._sizes import Size, Unknown
from .table import Call, as_given, cast, define, is_float, promoted, refuse

# A draw has 53 bits, so no integer of a range this wide is 1 part in 2^13 likelier than another.
_WIDEST_RANGE = 1 << 40


def _arange(c: Call, start: Any, step: Any) -> Any:
    dtype = "f64" if is_float(c.dtype) else "i64"
    return c.tensor(start, dtype) + cast(c.iota(c.shape[0]), dtype) * c.tensor(step, dtype)


def _draws(c: Call, dtype: str, op: str = "uniform", shape: Any = None) -> Any:
    return c.builder.apply(op, c.seed(), shape=c.shape if shape is None else shape, dtype=dtype)


def _wide_draws(c: Call, op: str = "uniform") -> Any:
    return _draws(c, "f64" if c.dtype == "f64" else "f32", op)


def _randint(c: Call, low: Size, high: Size) -> Any:
    if dims.prove(high - low > _WIDEST_RANGE):
        refuse("the range is too wide")
    return cast(_draws(c, "f64") * (high - low), "i64") + low


def _bernoulli(c: Call, p: Any) -> Any:
    draws = _wide_draws(c)
    return draws < c.tensor(p, draws.dtype)


def _dropout(c: Call, x: Value, rate: float, is_training: bool | None) -> Any:
    if is_training is False:
        return x, True
    is_kept = _wide_draws(c) >= rate
    return ops.where(is_kept, x * (1 / (1 - rate) if rate < 1 else 0), 0), is_kept


def _multinomial(c: Call, weights: Value, count: Size, replaces: bool) -> Any:
    is_valid = ops.logical_and(
        ops.logical_and(ops.isfinite(weights), weights >= 0), ops.any(weights, axis=-1, keepdim=True)
    )
    c.require(is_valid, "the probabilities must be finite and not negative, and their sum positive")
    if replaces:
        return ops.categorical(ops.log(weights), c.seed(), samples=count)
    # The winners of a race of exponential clocks.
    return ops.topk(cast(weights, "f64") / -ops.log(_draws(c, "f64", shape=weights.shape)), k=count)[1]


def _assert_scalar(c: Call, truth: Any, note: str) -> None:
    if not isinstance(truth, Value):
        c.builder.check(bool(truth), note)
        return
    try:
        c.builder.check(c.translator.sizes.condition(c.node.args[0].meta["val"].node.expr), note)
    except Unknown:
        c.require(truth, note)


def _constrain(c: Call, size: Size, low: int | None, high: int | None) -> None:
    c.builder.check(True if low is None else size >= low)
    c.builder.check(True if high is None else size <= high)


define(
    as_given,
    {
        "empty.memory_format empty_strided empty_permuted empty_like new_empty new_empty_strided": lambda c, *_: 0,
        "zeros zeros_like new_zeros zero _efficientzerotensor": lambda c, *_: 0,
        "ones ones_like new_ones": lambda c, *_: 1,
        "scalar_tensor": lambda c, value: c.tensor(value),
        "full full_like fill.Tensor|Scalar copy copy_": lambda c, like, value: c.full(value),
        "new_full": lambda c, like, shape, value: c.full(value),
        "clone _to_copy lift_fresh_copy alias_copy detach_copy prims.convert_element_type": lambda c, x: x,
        "arange": lambda c, end: _arange(c, 0, 1),
        "arange.start": lambda c, start, end: _arange(c, start, 1),
        "arange.start_step": lambda c, start, end, step: _arange(c, start, step),
        "prims.iota": lambda c, length, start, step: _arange(c, start, step),
        "eye.default|m": lambda c, *_: c.builder.apply("eye", rows=c.shape[0], columns=c.shape[1], dtype=c.dtype),
        # Random numbers
        "rand rand_like": lambda c, like: _draws(c, c.dtype),
        "randn randn_like": lambda c, like: _draws(c, c.dtype, "normal"),
        "randint": lambda c, high, shape: _randint(c, 0, high),
        "randint.low": lambda c, low, high, shape: _randint(c, low, high),
        "randint_like": lambda c, like, high: _randint(c, 0, high),
        "randint_like.low_dtype": lambda c, like, low, high: _randint(c, low, high),
        "randperm": lambda c, count: ops.argsort(_draws(c, "f64")),
        "uniform": lambda c, like, low, high: ops.uniform(c.seed(), shape=c.shape, low=low, high=high, dtype=c.dtype),
        "normal.Tensor_Tensor|Tensor_float|float_Tensor": lambda c, mean, std: (
            c.tensor(mean) + c.tensor(std) * _draws(c, c.dtype, "normal")
        ),
        "normal.float_float": lambda c, mean, std, shape: mean + std * _wide_draws(c, "normal"),
        "normal_functional": lambda c, like, mean, std: mean + std * _wide_draws(c, "normal"),
        "exponential": lambda c, like, rate: ops.log1p(-_wide_draws(c)) / -rate,
        "bernoulli": _bernoulli,
        "bernoulli.p|Tensor": lambda c, like, p: _bernoulli(c, p),
        "multinomial": _multinomial,
        # Numbers and assertions
        "_local_scalar_dense": lambda c, x: ops.reshape(x, shape=[]),
        "_assert_scalar": _assert_scalar,
        "_assert_async": lambda c, x: c.require(x, "an assertion failed"),
        "_assert_async.msg": lambda c, x, note: c.require(x, note),
        "sym_constrain_range": _constrain,
        "sym_constrain_range_for_size": lambda c, size, low, high: _constrain(c, size, low or 0, high),
        "_assert_tensor_metadata": lambda c, *_: None,  # Tracing has made sure of it.
    },
)
define(
    promoted,
    {
        "native_dropout": _dropout,
        "native_dropout_backward": lambda c, dy, is_kept, scale: dy * (is_kept * scale),
    },
)
