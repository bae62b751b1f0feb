"""One call of every op, and the same in PyTorch. A lambda's parameters name its operands."""

import operator
from collections.abc import Callable
from typing import Any

import torch as t
from torch.nn import functional as f

SIZES = {"n": 1024, "d": 768, "k": 256, "e": 32, "b": 8, "c": 64, "h": 56, "w": 56, "s": 128}
# Each operand's type, and the range of its elements.
OPERANDS: dict[str, tuple[str, float, float]] = {
    "x": ("f32[n, d]", -2, 2), "z": ("f32[n, d]", -2, 2), "u": ("f32[n, d]", 0.05, 0.95),
    "v": ("f32[n, d]", 0.05, 0.95), "near1": ("f32[n, d]", 0.9, 1.1), "big": ("f32[n, d]", 1.5, 9),
    "row": ("f32[d]", -2, 2), "row2": ("f32[d]", -2, 2), "column": ("f32[n]", -2, 2), "left": ("f32[n, k]", -1, 1),
    "right": ("f32[k, d]", -1, 1), "small": ("f32[e, e]", -1, 1), "small2": ("f32[e, e]", -1, 1),
    "line": ("f32[n * d]", -1, 1), "line2": ("f32[n * d]", -1, 1), "thin": ("f32[n, 1, d]", -2, 2),
    "eight": ("f32[8, n, k]", -2, 2), "upper": ("f32[n // 2, d]", -2, 2), "ma": ("f32[c, s, s]", -1, 1),
    "mb": ("f32[c, s, s]", -1, 1), "mc": ("f32[c, s, s]", -1, 1), "q": ("f32[b, b, s, c]", -1, 1),
    "key": ("f32[b, b, s, c]", -1, 1), "value": ("f32[b, b, s, c]", -1, 1), "cos": ("f32[s, c // 2]", -1, 1),
    "sin": ("f32[s, c // 2]", -1, 1), "image": ("f32[b, c, h, w]", -2, 2), "filters": ("f32[c, c, 3, 3]", -1, 1),
    "gain": ("f32[c]", 0.5, 2), "bias": ("f32[c]", -1, 1), "grid": ("f32[b, h, w, 2]", -1, 1),
    "windows": ("f32[n, k, 4]", -1, 1), "steps": ("f32[e, b, s]", -1, 1), "w1": ("f32[1, k, s]", -0.1, 0.1),
    "r1": ("f32[1, k, k]", -0.1, 0.1), "w3": ("f32[1, 3 * k, s]", -0.1, 0.1), "r3": ("f32[1, 3 * k, k]", -0.1, 0.1),
    "w4": ("f32[1, 4 * k, s]", -0.1, 0.1), "r4": ("f32[1, 4 * k, k]", -0.1, 0.1), "p": ("bool[n, d]", 0, 2),
    "r": ("bool[n, d]", 0, 2), "i": ("i32[n, d]", 0, 1000), "j": ("i32[n, d]", 1, 20), "labels": ("i64[n]", 0, 768),
    "order": ("i64[n // 2]", 0, 512), "picks": ("i64[n, k]", 0, 768), "orders": ("i64[n // 2, 1]", 0, 512),
    "seed": ("i64[]", 0, 9), "scale": ("f32[]", 0.01, 0.02), "bytes": ("u8[n, d]", 0, 256), "ia": ("i8[n, k]", -50, 50),
    "ib": ("i8[k, d]", -50, 50), "iimage": ("u8[b, c, h, w]", 0, 9), "ifilters": ("i8[c, c, 3, 3]", -9, 9),
    "blocks": ("i8[d, 8, 32]", -50, 50), "scales": ("f32[d, 8]", 0.01, 0.02),
}  # fmt: skip

Peer = Callable[..., Any]


def of(names: str, function: Peer) -> Peer:
    """Names the operands of a function that is not a lambda."""
    return eval(f"lambda {names}: function({names})", {"function": function})


def alike(operands: str, ops: str, **renamed: Peer) -> dict[str, Peer]:
    """Ops that take these operands and nothing else. PyTorch has the same name for those in `ops`."""
    peers = {op: getattr(t, op, None) or getattr(f, op) for op in ops.split()} | renamed
    values = ", ".join(f"%{name}" for name in operands.split(", "))
    return {f"{op}({values})": of(operands, peer) for op, peer in peers.items()}


def along_rows(operand: str, ops: str, **renamed: Peer) -> dict[str, Peer]:
    peers = {op: getattr(t, op) for op in ops.split()} | renamed
    return {f"{op}(%{operand}, axis=1)": of(operand, lambda x, peer=peer: peer(x, dim=1)) for op, peer in peers.items()}


def recurrent(layer: Peer, x: Any, w: Any, r: Any, gates: list[int], states: int = 1) -> Any:
    """`gates` puts ONNX's order of gates into PyTorch's."""
    weights = [m[0].unflatten(0, (len(gates), -1))[gates].flatten(0, 1) for m in (w, r)]
    start = x.new_zeros(1, x.shape[1], r.shape[2])
    return layer(x, [start] * 2 if states == 2 else start, weights, False, 1, 0.0, r.requires_grad, False, False)[0]


def rotate(q: Any, cos: Any, sin: Any) -> Any:
    re, im = q.chunk(2, -1)
    return t.cat([re * cos - im * sin, re * sin + im * cos], -1)


def linear_scan(u: Any, x: Any) -> Any:
    rows = [x[0]]
    for factor, term in zip(u.unbind()[1:], x.unbind()[1:], strict=True):
        rows.append(t.addcmul(term, factor, rows[-1]))
    return t.stack(rows)


def unslice(x: Any) -> Any:
    return f.pad(x, [1, 1])


def dynamic_quantize(x: Any) -> Any:
    low, high = x.aminmax()
    scale = (high.clamp(min=0) - low.clamp(max=0)) / 255
    return ((x / scale).round() + (-low.clamp(max=0) / scale).round()).clamp(0, 255).byte()


# What is drawn differs between the two, so only the types are compared.
RANDOM: dict[str, Peer] = {
    "bernoulli(%u, %seed)": lambda u, seed: t.bernoulli(u),
    "categorical(%x, %seed)": lambda x, seed: t.multinomial(x.softmax(1), 1),
    "dropout(%x, %seed, rate=0.1)": lambda x, seed: f.dropout(x, 0.1),
    "normal(%seed, shape=[n, d])": lambda seed, x: t.randn(x.shape),
    "uniform(%seed, shape=[n, d])": lambda seed, x: t.rand(x.shape),
}

# "a, b = " before a call says how many results it has; the first is compared, and has the gradient.
CALLS: dict[str, Peer] = {
    **alike("x", "abs atan asinh ceil cos cosh elu erf erfc exp expm1 floor gelu glu hardsigmoid hardswish isfinite "
            "isinf isnan leaky_relu mish neg relu relu6 round selu sigmoid sign silu sin sinh softplus softsign square "
            "tanh tril triu trunc flatten diagonal", log_sigmoid=f.logsigmoid, assign=t.clone, stop_gradient=t.detach,
            shape=lambda x: t.tensor(x.shape), numel=lambda x: t.tensor(x.numel()),
            sort=lambda x: x.sort(stable=True)[0], argsort=lambda x: x.argsort(stable=True)),
    **alike("u", "acos asin atanh log log10 log1p log2 logit reciprocal rsqrt sqrt tan"),
    **alike("big", "acosh lgamma", polygamma=t.digamma),
    **alike("x, z", "add sub mul atan2 fmax fmin hypot logaddexp maximum minimum greater greater_equal less less_equal "
            "not_equal huber_loss mse_loss", equal=t.eq, swiglu=lambda x, z: f.silu(x) * z,
            heaviside=lambda x, z: t.where(x == 0, z, (x > 0).float()),
            straight_through=lambda x, z: z + (x - z).detach()),
    **alike("x, big", "div fmod", mod=t.remainder, floor_div=lambda x, y: x.div(y, rounding_mode="floor")),
    **alike("big, x", "pow"),
    **alike("u, v", "", bce_loss=f.binary_cross_entropy, bce_with_logits=f.binary_cross_entropy_with_logits,
            kl_div=lambda u, v: f.kl_div(u, v, reduction="none").mean(),
            log_loss=lambda u, v: -v * (u + 1e-4).log() - (1 - v) * (1 - u + 1e-4).log()),
    **alike("x, z, u", "lerp"),
    **alike("p, x, z", "where"),
    **alike("p", "logical_not nonzero"),
    **alike("p, r", "logical_and logical_or logical_xor"),
    **alike("i", "bitwise_not"),
    **alike("i, j", "bitwise_and bitwise_or bitwise_xor", shift_left=operator.lshift, shift_right=operator.rshift),
    **alike("left, right", "matmul"),
    **alike("x, left, right", "addmm"),
    **alike("ma, mb", "bmm"),
    **alike("ma, mb, mc", "baddbmm"),
    **alike("line, line2", "dot"),
    **alike("column, row", "outer"),
    **alike("small, small2", "kron"),
    **alike("column", "diag"),
    **alike("x, p", "masked_select"),
    **alike("x, p, z", "masked_scatter"),
    **alike("x, labels", "cross_entropy nll_loss"),
    **alike("q, key, value", "", attention=f.scaled_dot_product_attention),
    **alike("q, cos, sin", "", rotary_embedding=rotate),
    **alike("image, filters", "", conv=f.conv2d, conv_transpose=f.conv_transpose2d),
    **alike("image, grid", "", grid_sample=lambda x, grid: f.grid_sample(x, grid, align_corners=False)),
    **alike("labels, x", "", embedding=f.embedding),
    **alike("x, labels", "", gather=operator.getitem, index_select=lambda x, i: x.index_select(0, i)),
    **alike("x, labels, z", "", index_add=lambda x, i, z: x.index_add(0, i, z)),
    **alike("x, order, upper", "", scatter=lambda x, i, z: x.index_copy(0, i, z)),
    **alike("x, orders", "", gather_nd=lambda x, i: x[i[:, 0]]),
    **alike("x, orders, upper", "", index_put=lambda x, i, z: x.index_put((i[:, 0],), z),
            scatter_nd_add=lambda x, i, z: x.index_put((i[:, 0],), z, accumulate=True)),
    **alike("x, row", "", prelu=f.prelu, rms_norm=lambda x, g: f.rms_norm(x, g.shape, g, 1e-6),
            reduce_as=lambda x, row: x.sum_to_size(row.shape)),
    **alike("x, row, row2", "", layer_norm=lambda x, g, b: f.layer_norm(x, g.shape, g, b)),
    **alike("left, right, row", "", linear=lambda x, w, b: t.addmm(b, x, w)),
    **alike("image, gain, bias", "", batch_norm=lambda x, g, b: f.batch_norm(x, None, None, g, b, True),
            instance_norm=lambda x, g, b: f.instance_norm(x, weight=g, bias=b)),
    **alike("x, scale", "", quantize=lambda x, scale: (x / scale).round().clamp(0, 255).byte()),
    **alike("bytes, scale", "", dequantize=t.mul),
    **alike("ia, ib", "", integer_matmul=t._int_mm),
    **alike("iimage, ifilters", "", integer_conv=lambda x, w: f.conv2d(x.float(), w.float()).round().int()),
    **alike("left, blocks, scales", "", quantized_linear=lambda x, w, s: f.linear(x, (w * s[..., None]).flatten(1))),
    **along_rows("x", "argmax argmin cumsum log_softmax logcumsumexp logsumexp mean softmax sum", max=t.amax,
                 min=t.amin, reduce_max=t.amax, reduce_argmax=t.argmax, safe_softmax=t._safe_softmax, p_norm=t.norm,
                 unsqueeze=t.unsqueeze, expand_dims=t.unsqueeze, cummax=lambda x, dim: x.cummax(dim)[0],
                 var=lambda x, dim: x.var(dim, correction=0), std=lambda x, dim: x.std(dim, correction=0),
                 standardize=lambda x, dim: f.layer_norm(x, x.shape[dim:])),
    **along_rows("near1", "prod cumprod", reduce_prod=t.prod),
    **along_rows("p", "all any"),
    **{f"{op}([%x, %z])": of("x, z", lambda x, z, op=op: getattr(t, op)([x, z]))
       for op in ("concat", "stack", "hstack", "vstack", "dstack", "row_stack", "column_stack")},
    "adaptive_avg_pool(%image, sizes=7)": lambda image: f.adaptive_avg_pool2d(image, 7),
    "a, b = adaptive_max_pool(%image, sizes=7)": lambda image: f.adaptive_max_pool2d(image, 7),
    "add_n([%x, %z, %u])": lambda x, z, u: x + z + u,
    "antialiased_resize(%image, sizes=[h // 2, w // 2])":
        lambda image: f.interpolate(image, scale_factor=0.5, mode="bilinear", antialias=True),
    "arange(end=n * d)": lambda x: t.arange(x.numel()),
    "as_strided(%x, shape=[n, d // 2], strides=[d, 2])":
        lambda x: x.as_strided((len(x), x.shape[1] // 2), (x.shape[1], 2)),
    "avg_pool(%image, kernel=2, stride=2)": lambda image: f.avg_pool2d(image, 2),
    "bitcast(%x, dtype=i32)": lambda x: x.view(t.int32),
    "cast(%x, dtype=f16)": lambda x: x.half(),
    "clip(%x, min=-1, max=1)": lambda x: x.clamp(-1, 1),
    'einsum([%ma, %mb], equation="bij,bkj->bik")': lambda ma, mb: t.einsum("bij,bkj->bik", ma, mb),
    "expand(%row, shape=[n, d])": lambda row, x: row.expand_as(x),
    "eye(rows=n, columns=d, dtype=f32)": lambda x: t.eye(*x.shape),
    "flip(%x, axes=[1])": lambda x: x.flip(1),
    "fold(%windows, axis=1, length=2 * k + 2, step=2)":
        lambda windows: t.ops.aten.unfold_backward(windows, [len(windows), 2 * windows.shape[1] + 2], 1, 4, 2),
    "full(shape=[n, d], value=2, dtype=f32)": lambda x: t.full(x.shape, 2.0),
    "full_like(%x, value=2)": lambda x: t.full_like(x, 2),
    "get_slice(%labels, index=1)": lambda labels: labels[1:2],
    "group_norm(%image, %gain, %bias, groups=8)": lambda image, gain, bias: f.group_norm(image, 8, gain, bias),
    "linear_scan(%u, %x, axis=0)": linear_scan,
    "masked_fill(%x, %p, 0.0)": lambda x, p: x.masked_fill(p, 0),
    "max_pool(%image, kernel=2, stride=2)": lambda image: f.max_pool2d(image, 2),
    'median(%x, axis=1, mode="min")': lambda x: x.median(1)[0],
    "one_hot(%labels, classes=d, dtype=i64)": lambda labels, x: f.one_hot(labels, x.shape[1]),
    'pad(%image, before=[0, 0, 2, 2], after=[0, 0, 2, 2], mode="reflect")':
        lambda image: f.pad(image, [2] * 4, "reflect"),
    'put_along_axis(%x, %picks, %left, axis=1, reduce="add")': lambda x, picks, left: x.scatter_add(1, picks, left),
    "repeat_interleave(%x, repeats=2, axis=1)": lambda x: x.repeat_interleave(2, 1),
    "reshape(%x, shape=[d, n])": lambda x: x.reshape(x.shape[::-1]),
    'resize(%image, sizes=[2 * h, 2 * w], mode="linear")':
        lambda image: f.interpolate(image, scale_factor=2, mode="bilinear"),
    "roll(%x, shifts=[3], axes=[1])": lambda x: x.roll(3, 1),
    "scale(%x, scale=2, bias=1)": lambda x: x * 2 + 1,
    'scatter_reduce(%x, %picks, %left, axis=1, reduce="max")':
        lambda x, picks, left: x.scatter_reduce(1, picks, left, "amax"),
    "searchsorted(%order, %picks)": lambda order, picks: t.searchsorted(order, picks),
    "slice(%x, axes=[1], starts=[1], ends=[-1])": lambda x: x[:, 1:-1],
    "slice_scatter(%x, %upper, axis=0, start=0, end=n // 2)": lambda x, upper: x.slice_scatter(upper, 0, 0, len(upper)),
    "squeeze(%thin, axis=1)": lambda thin: thin.squeeze(1),
    "take_along_axis(%x, %picks, axis=1)": lambda x, picks: x.gather(1, picks),
    "tile(%x, repeats=[1, 2])": lambda x: x.tile(1, 2),
    "transpose(%x, perm=[1, 0])": lambda x: x.t(),
    "unfold(%x, axis=1, size=4, step=2)": lambda x: x.unfold(1, 4, 2),
    "unslice(%x, axes=[1], starts=[1], sizes=[d + 2])": unslice,
    "window_mean(%image, kernel=3, stride=2, padding=1)":
        lambda image: f.avg_pool2d(image, 3, 2, 1, count_include_pad=False),
    "zeta(%big, %near1)": lambda big, near1: t.special.zeta(big.detach(), near1.detach()),
    "a, b, c = dynamic_quantize(%x)": dynamic_quantize,
    "a, b = kthvalue(%x, k=100)": lambda x: x.kthvalue(100)[0],
    "a, b = meshgrid([%column, %row])": lambda column, row: t.meshgrid(column, row, indexing="ij")[0],
    "a, b = mode(%j)": lambda j: j.mode()[0],
    "a, b = split(%x, num=2, axis=1)": lambda x: x.chunk(2, 1)[0],
    "a, b = topk(%x, k=5)": lambda x: x.topk(5)[0],
    "a, b, c, d = unique_slices(%j)": lambda j: t.unique(j, dim=0),
    "a, b, c = unique(%i)": lambda i: i.unique(),
    "a, b, c, d, e, f, g, h = unstack(%eight, num=8)": lambda eight: eight.unbind()[0],
    "a, b = window_max(%image, kernel=3, stride=2, padding=1)": lambda image: f.max_pool2d(image, 3, 2, 1),
    "a, b = rnn(%steps, %w1, %r1)": lambda steps, w1, r1: recurrent(t.rnn_tanh, steps, w1, r1, [0])[:, None],
    "a, b = gru(%steps, %w3, %r3, linear_before_reset=true)":
        lambda steps, w3, r3: recurrent(t.gru, steps, w3, r3, [1, 0, 2])[:, None],
    "a, b, c = lstm(%steps, %w4, %r4)":
        lambda steps, w4, r4: recurrent(t.lstm, steps, w4, r4, [0, 2, 3, 1], 2)[:, None],
    **RANDOM,
}  # fmt: skip

NOT_TIMED = {
    "constant": "it is data, not work",
    **dict.fromkeys(["non_max_suppression", "roi_align"], "PyTorch itself has no such op"),
    **dict.fromkeys(["call", "cond", "scan", "while"], "its time is its body's; `rnn`, `gru` and `lstm` are scans"),
}
