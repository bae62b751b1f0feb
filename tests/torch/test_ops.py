"""The table of rules. A family's cases share one graph, since tracing is what takes the time."""

import pytest
import torch
import torch.nn.functional as F
from support import agree, randn

from symprim.torch._rules import RULES, name_of
from symprim.torch._rules.decompositions import decompositions

aten = torch.ops.aten
ROWS, COLUMNS = torch.tensor([2, 0, 2]), torch.tensor([[1, 4, 1, 0], [3, 3, 2, 0]])

# Each takes x: [4, 5] and an image: [2, 4, 5, 6].
FAMILIES = {
    "elementwise": lambda x, _: [
        *(x.clamp(-0.5, 0.5), x.abs() ** 0.5, x**-2, 2**x, torch.lerp(x, x[0], 0.3), x.remainder(0.7), x.fmod(0.7)),
        *(F.gelu(x, approximate="tanh"), F.silu(x), F.elu(x, 2), F.softplus(x, 2, 1), F.logsigmoid(x), F.glu(x, 0)),
        *(torch.add(x, x[0], alpha=3), x.masked_fill(x > 1, 9), x.round(decimals=1), x.lgamma(), x.to(torch.int32)),
        *(x.erfc(), x.copysign(x[0])),
    ],
    "movement": lambda x, image: [
        *(torch.cat(x.split(3, 1)[::-1], 1), x[-1] + x[::2, -9:].sum(0), x.diagonal(1) * 2, x.unfold(1, 2, 2) * 2),
        *(
            x.roll(7),
            x.flip(0).tril(1),
            x.repeat(2, 1, 2),
            F.pad(x, (1, -2), value=3),
            x.slice_scatter(x[:2], 0, 1, 4, 2),
        ),
        *(F.pad(image, (2, 1, 0, 3), "reflect"), F.pad(image, (2, 1, 0, 3), "replicate"), x.diagonal_scatter(x[:, 0])),
    ],
    "reductions": lambda x, _: [
        *(x.sum(), x.prod(0), x.amax(1), x.min(0), torch.var_mean(x, 1), x.norm(3, 1), x.logsumexp(0), (x > 0).any(1)),
        *(x.cumsum(1), x.cummin(0), x.sort(0, True), x.topk(2), x.median(0), torch.cdist(x, x + 1, 1.5), F.pdist(x)),
        torch.bucketize(x, torch.arange(-1, 2)),
    ],
    "indexing": lambda x, image: [
        *(x[ROWS], image[:, ROWS, :, ROWS], image[:, ROWS[:, None], COLUMNS[0]], x.gather(1, COLUMNS)),
        *(x.index_put((ROWS,), x[0], True), x.index_add(0, ROWS, x[1:], alpha=2), x.masked_scatter(x > 0, image)),
        *(
            x.scatter_reduce(1, COLUMNS, x[2:, 1:] * 2, "amax"),
            F.embedding(ROWS, x, 0),
            F.embedding_bag(ROWS, x, ROWS[1:]),
        ),
    ],
    "layers": lambda x, image: [
        *(torch.addmm(x[0], x.t(), x, beta=2, alpha=3), x.log_softmax(0), F.layer_norm(x, (5,), x[0], x[1])),
        *(F.group_norm(image, 2, x[:, 0]), F.batch_norm(image, None, None, x[:, 0], x[:, 1], True)),
        *(F.cross_entropy(x, COLUMNS[0], ignore_index=4), F.nll_loss(x, COLUMNS[0], x[0].detach().abs())),
        F.scaled_dot_product_attention(image, image[:, :2], image[:, 2:], is_causal=True, enable_gqa=True),
    ],
    "images": lambda x, image: [
        *(F.conv2d(image, image[:, :2, :3, :2], x[0, :2], 2, 1, groups=2), F.conv_transpose1d(x, x[:, None], stride=2)),
        *(F.max_pool2d(image, 2, ceil_mode=True), F.avg_pool2d(image, 3, 2, 1), F.adaptive_max_pool2d(image, (2, 4))),
        F.interpolate(image, (3, 4), mode="bilinear", antialias=True),
        F.grid_sample(image, image[..., :2], align_corners=False),
    ],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_values_and_gradients_agree_with_eager(family, dynamic):
    agree(FAMILIES[family], (randn(4, 5), randn(2, 4, 5, 6)), dynamic=dynamic)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_ops_on_the_bits_of_floats_are_exact(dtype):
    def function(x, y):
        floats = x.copysign(y), x.nextafter(y), x.frexp()[0]
        return *((z + 0, z.signbit() & ~z.isnan()) for z in floats), x.frexp()[1] * x.isfinite(), y.view(integer) + 1

    limits, integer = torch.finfo(dtype), getattr(torch, f"int{8 * dtype.itemsize}")
    x = torch.tensor([0, limits.tiny * limits.eps, limits.tiny, 0.3, 1, limits.max, torch.inf], dtype=dtype)
    x = torch.cat([x, -x, torch.tensor([torch.nan], dtype=dtype)])
    agree(function, (x[:, None], x), tolerance=0, dynamic=False)


def test_bicubic_antialiasing():
    """With fixed sizes, since PyTorch 2.16 cannot trace its gradient with others."""
    agree(lambda x: F.interpolate(x, (3, 4), mode="bicubic", antialias=True), (randn(2, 4, 5, 6),), dynamic=False)


def test_a_view_of_another_width_is_no_fallback():
    agree(lambda x: (x + 1).view(torch.uint8) + 1, (torch.randn(4),), dynamic=False)


def all_ops():
    for qualified in torch._C._dispatch_get_all_op_names():
        space, _, name = qualified.partition("::")
        packet, _, overload = name.partition(".")
        if space in ("aten", "prims"):
            yield getattr(getattr(getattr(torch.ops, space), packet), overload or "default")


@pytest.mark.quick
def test_every_core_op_has_a_rule():
    def needs_rule(op):
        """Tracing decomposes the composite ones, and makes the others pure. sym_size and its kin are dims."""
        is_composite = op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
        return not is_composite and not op._schema.is_mutable and not name_of(op).startswith(("sym_", "_fft_"))

    core = [op for op in all_ops() if torch.Tag.core in op.tags and needs_rule(op)]
    assert len(core) > 150
    assert [op for op in core if name_of(op) not in RULES and op not in decompositions()] == []


def test_every_rule_names_an_op():
    others = {
        "cross_entropy",
        "cross_entropy_backward",
        "cond",
        "scan",
        "map_impl",
        "while_loop",
        "while_loop_stack_output",
    }
    assert RULES.keys() - map(name_of, all_ops()) - others == set()


def test_an_argument_without_a_rule_is_refused():
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="gather .it has no rule for sparse_grad=True"):
        agree(lambda x: x.gather(1, COLUMNS, sparse_grad=True), (torch.randn(4, 5),), dynamic=False)
