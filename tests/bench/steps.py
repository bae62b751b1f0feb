"""The programs in programs/, written once more for PyTorch and JAX."""

import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

PROGRAMS = Path(__file__).with_name("programs")
Array = Any
Library = SimpleNamespace


def torch_library() -> Library:
    import torch
    from torch.nn import functional

    return Library(
        join=torch.cat,
        cut=torch.chunk,
        sigmoid=torch.sigmoid,
        tanh=torch.tanh,
        silu=functional.silu,
        gelu=functional.gelu,
        softmax=lambda x: functional.softmax(x, -1),
        linear=lambda x, w, b: torch.addmm(b, x, w),
        layer_norm=lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
        rms_norm=lambda x, gain: functional.rms_norm(x, gain.shape, gain, 1e-6),
        cross_entropy=functional.cross_entropy,
        attention=functional.scaled_dot_product_attention,
        conv=functional.conv2d,
        batch_norm=lambda x, gain, bias: functional.batch_norm(x, None, None, gain, bias, training=True),
    )


def jax_library() -> Library:
    from jax import lax, nn
    from jax import numpy as jnp

    def cross_entropy(logits: Array, labels: Array) -> Array:
        return jnp.mean(nn.logsumexp(logits, 1) - logits[jnp.arange(len(labels)), labels])

    return Library(
        join=jnp.concatenate,
        cut=jnp.split,
        sigmoid=nn.sigmoid,
        tanh=jnp.tanh,
        silu=nn.silu,
        gelu=lambda x: nn.gelu(x, False),
        softmax=nn.softmax,
        linear=lambda x, w, b: x @ w + b,
        layer_norm=lambda x, gain, bias: nn.standardize(x) * gain + bias,
        rms_norm=lambda x, gain: x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * gain,
        cross_entropy=cross_entropy,
        attention=lambda q, k, v: nn.softmax(q @ k.mT * q.shape[-1] ** -0.5) @ v,
    )


def swiglu(lib: Library, both: Array) -> Array:
    gate, value = lib.cut(both, 2, -1)
    return lib.silu(gate) * value


def lstm_cell(lib: Library, gates: Array, memory: Array) -> Array:
    write, keep, candidate, read = lib.cut(gates, 4, -1)
    memory = lib.sigmoid(keep) * memory + lib.sigmoid(write) * lib.tanh(candidate)
    return lib.join([lib.tanh(memory) * lib.sigmoid(read), memory], -1)


def rotary(lib: Library, heads: Array, cos: Array, sin: Array) -> Array:
    re, im = lib.cut(heads, 2, -1)
    return lib.join([re * cos - im * sin, re * sin + im * cos], -1)


def transformer_block(lib: Library, tokens: Array, *weights: Array) -> Array:
    project, mix, widen, narrow, gain, bias = weights
    heads = (lib.layer_norm(tokens, gain, bias) @ project).reshape(*tokens.shape[:2], 12, 64)
    attended = lib.attention(*lib.cut(heads.swapaxes(1, 2), 3, 1))
    middle = tokens + attended.swapaxes(1, 2).reshape(tokens.shape) @ mix
    return middle + lib.gelu(lib.layer_norm(middle, gain, bias) @ widen) @ narrow


def conv_block(lib: Library, image: Array, first: Array, second: Array, gain: Array, bias: Array) -> Array:
    inner = lib.silu(lib.batch_norm(lib.conv(image, first, padding=1), gain, bias))
    return lib.conv(inner, second, padding=1) + image


def separable_conv(lib: Library, image: Array, depthwise: Array, pointwise: Array) -> Array:
    return lib.conv(lib.gelu(lib.conv(image, depthwise, padding=1, groups=96)), pointwise)


FUSED: dict[str, Callable[..., Array]] = {
    "concat": lambda lib, *parts: lib.join(parts, 0),
    "swiglu": swiglu,
    "lstm_cell": lstm_cell,
    "rotary": rotary,
    "softmax": lambda lib, scores: lib.softmax(scores),
    "layer_norm": lambda lib, *inputs: lib.layer_norm(*inputs),
    "residual_rms_norm": lambda lib, rows, residual, gain: lib.rms_norm(rows + residual, gain),
    "bias_gelu": lambda lib, rows, bias: lib.gelu(rows + bias),
    "cross_entropy": lambda lib, *inputs: lib.cross_entropy(*inputs),
}
PRODUCTS: dict[str, Callable[..., Array]] = {
    "mlp": lambda lib, rows, widen, bias, narrow: lib.gelu(lib.linear(rows, widen, bias)) @ narrow,
    "transformer_block": transformer_block,
}
# These are timed beside PyTorch alone.
LAYERS: dict[str, Callable[..., Array]] = {
    "conv_block": conv_block,
    "separable_conv": separable_conv,
    "strided_conv": lambda lib, image, filters: lib.silu(lib.conv(image, filters, stride=2, padding=2)),
    "causal_attention": lambda lib, q, k, v: lib.attention(q, k, v, is_causal=True),
    "capped_attention": lambda lib, q, k, v: lib.softmax(lib.tanh(q @ k.mT * 0.0125) * 10) @ v,
    "classifier_loss": lambda lib, rows, classes, labels: lib.cross_entropy(rows @ classes, labels),
}
STEPS = FUSED | PRODUCTS | LAYERS


def random_arrays(name: str, sizes: dict[str, int]) -> list[Array]:
    """A step's inputs, and its result's gradient. A matrix with fixed dims is a weight, and is small."""
    import symprim

    header = str(symprim.load(PROGRAMS / f"{name}.prim").grad()).partition("\n")[0]
    random, arrays = np.random.default_rng(0), []
    for dtype, dims in re.findall(r"(f32|i64)\[(.*?)\]", header):
        shape = eval(f"[{dims}]", {"max": max, **sizes})
        scale = 0.05 if re.fullmatch(r"\d+(, \d+)+", dims) else 1
        values = random.integers(0, 768, shape) if dtype == "i64" else random.normal(0, scale, shape)
        arrays.append(np.asarray(values, np.int64 if dtype == "i64" else np.float32))
    return arrays
