import subprocess
import sys
import threading

import pytest
import torch
import torch.nn.functional as F
from support import agree, compiled, randn
from torch.utils.checkpoint import checkpoint

from symprim import _core
from symprim.torch import _program


@pytest.fixture
def functions(monkeypatch):
    """Those that the back end compiles."""
    found, original = [], _program.compile_program
    monkeypatch.setattr(_program, "compile_program", lambda f, *rest: found.append(f) or original(f, *rest))
    return found


def saved_tensors(function, *arguments):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        function(*arguments)
    return saved


@pytest.mark.quick
def test_symprim_alone_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import sys, symprim; assert 'torch' not in sys.modules"], check=True)


# ---- Shapes


@pytest.mark.quick
def test_one_compile_serves_every_shape(functions):
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.LayerNorm(8), torch.nn.GELU())
    agree(model, (randn(3, 5, 4),), (randn(7, 2, 4),), (randn(20, 20, 4),))
    assert len(functions) == 2


def test_guards_become_facts(functions):
    agree(lambda x: x.reshape(-1, 3) + 1 if x.shape[0] > 8 else x, (torch.randn(9),), (torch.randn(12),))
    (function,) = functions
    size = function.parameters[0].shape[0]
    assert (size > 8).prove() and (size % 3 < 1).prove()


def test_integers_and_floats_are_inputs(functions):
    agree(lambda x, k, rate: (x * rate + k, x.shape[0] * k), *((torch.randn(4), k, k / 3) for k in (5, -7, 2**62 // 4)))
    assert len(functions) == 1


def test_a_float_that_is_an_attribute_is_guarded():
    agree(lambda x, epsilon: F.layer_norm(x, (3,), eps=epsilon), (randn(2, 3), 0.5), (randn(2, 3), 4.0))


def test_sizes_come_from_data():
    def function(x, count):
        n = count.item()
        torch._check(n >= 0)
        return x[x > 0].exp(), torch.ones(n) * x.max().item(), x.nonzero().shape[0]

    agree(function, (randn(4, 5), torch.tensor(3)), (torch.zeros(2, 3, requires_grad=True), torch.tensor(0)))
    with pytest.raises(RuntimeError, match=">= 0"):
        compiled(function)(randn(4, 5), torch.tensor(-1))


def test_an_empty_result_has_a_size_from_data():
    agree(lambda x: x.nonzero(), (torch.tensor(2.0),), (torch.tensor(0.0),))


def test_the_ignored_label_is_an_input(functions):
    def function(x, labels, ignored):
        return F.cross_entropy(x, labels, ignore_index=ignored), F.nll_loss(x, labels, ignore_index=ignored)

    agree(function, *((randn(4, 5), torch.tensor([2, 3, ignored, 0]), ignored) for ignored in (3, 2, 77)))
    assert len(functions) == 2


# ---- Types


@pytest.mark.parametrize("dtype, tolerance", [(torch.float16, 4e-3), (torch.bfloat16, 3e-2), (torch.float64, 1e-12)])
def test_floating_point_types(dtype, tolerance):
    arguments = randn(3, 4, dtype=dtype), randn(4, 5, dtype=dtype)
    agree(lambda x, w: (x @ w * 0.1).softmax(-1), arguments, tolerance=tolerance, dynamic=False)


def test_integers_and_promotion():
    def function(a, b, mask):
        division = a // b, a % b, torch.fmod(a, b), torch.div(a, b, rounding_mode="trunc"), a / b
        return *division, b - 5, b * 100, a << 3, a >> 1, mask + mask, ~mask, mask.sum(), a.cumsum(0), a > 0.5, a * mask

    a, b = torch.tensor([7, -7, 0, 30000], dtype=torch.int16), torch.tensor([2, 3, 200, 7], dtype=torch.uint8)
    agree(function, (a, b, torch.tensor([True, False, True, True])), dynamic=False)


def test_autocast():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 2))
    with torch.autocast("cpu", torch.bfloat16):
        (y,) = agree(model, (randn(3, 8),), tolerance=5e-2)
    assert y.dtype == torch.bfloat16


# ---- Random numbers


@pytest.mark.parametrize("wrap", [lambda f, x: f(x), lambda f, x: checkpoint(f, x, use_reentrant=False)])
def test_dropout_follows_the_seed_and_its_backward_has_the_same_mask(wrap):
    function = compiled(lambda x: [wrap(lambda x: F.dropout(x.exp(), 0.25), x) for _ in range(2)])
    x = torch.zeros(100, 100, requires_grad=True)
    first, sibling = function(x)
    later = function(x)[0]
    torch.manual_seed(0)
    assert torch.equal(function(x)[0], first) and not torch.equal(later, first) and not torch.equal(sibling, first)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3]) and abs(first.mean().item() - 1) < 0.03
    torch.testing.assert_close(torch.autograd.grad(first.sum(), x)[0], first)


def test_random_ops_have_their_distributions():
    def function(x, weights):
        draws = torch.rand_like(x), torch.randn_like(x), torch.randint(3, 7, x.shape), torch.bernoulli(x)
        chosen = torch.multinomial(weights, 9999, True), torch.multinomial(weights.expand(9999, 3), 1)
        return *draws, torch.normal(x, 2), torch.empty_like(x).exponential_(2), *chosen, torch.randperm(99)

    *draws, order = compiled(function, dynamic=False)(torch.full((9999,), 0.2), torch.tensor([1.0, 0, 3]))
    moments = [moment for x in draws for moment in (x.double().mean().item(), x.double().var().item())]
    expected = [0.5, 1 / 12, 0, 1, 4.5, 1.25, 0.2, 0.16, 0.2, 4, 0.5, 0.25, 1.5, 0.75, 1.5, 0.75]
    assert moments == pytest.approx(expected, rel=0.06, abs=0.05)
    assert sorted(order.tolist()) == list(range(99)) != order.tolist()


# ---- What is saved


@pytest.mark.parametrize(
    "attend",
    [F.scaled_dot_product_attention, lambda q, k, v: (q @ k.mT / 2).softmax(-1) @ v],
    ids=["op", "written out"],
)
def test_attention_does_not_save_its_scores(attend):
    arguments = [randn(2, 3, 20, 4) for _ in range(3)]
    assert max(x.numel() for x in saved_tensors(compiled(attend, dynamic=False), *arguments)) == arguments[0].numel()
    agree(attend, arguments, dynamic=False)


def test_cross_entropy_saves_only_its_operands():
    logits, labels = randn(5, 7), torch.arange(5)
    saved = saved_tensors(compiled(lambda x, y: F.cross_entropy(x, y), dynamic=False), logits, labels)
    assert {x.data_ptr() for x in saved} == {logits.data_ptr(), labels.data_ptr()}


def test_images_are_saved_with_their_channels_last():
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.GroupNorm(4, 16), torch.nn.MaxPool2d(2))
    saved = saved_tensors(compiled(layers, dynamic=False), randn(2, 3, 8, 8))
    assert {y.stride(1) for y in saved if y.shape == (2, 16, 6, 6)} == {1}
    agree(layers, (randn(2, 3, 8, 8),), dynamic=False)


@pytest.mark.filterwarnings("ignore:symprim cannot")
def test_an_eager_gradient_gets_a_saved_image_as_it_was_traced():
    convolve, samples = torch.nn.Conv2d(3, 16, 3), torch.rand(2, 16, 2)
    pool = torch.nn.FractionalMaxPool2d(2, 3, _random_samples=samples)
    agree(lambda x: pool(convolve(x)), (randn(2, 3, 8, 8),), dynamic=False, fallback=True)


# ---- Threads


@pytest.mark.quick
def test_the_threads_are_pytorchs(monkeypatch):
    counts, original, before = [], _core.compile_for_torch, torch.get_num_threads()
    monkeypatch.setattr(_core, "compile_for_torch", lambda f, n, *rest: counts.append(n) or original(f, n, *rest))
    function, x, sums = compiled(lambda x: x.exp().sum()), torch.randn(1 << 21), []
    try:
        for count in 1, 3:
            torch.set_num_threads(count)
            sums.append(function(x))
    finally:
        torch.set_num_threads(before)
    names = subprocess.getoutput(f"cat /proc/{threading.get_native_id()}/task/*/comm").split()
    assert counts == [1, 3] and sums[0] == sums[1] and "symprim" not in names


def test_calls_from_several_threads():
    function, xs, ys = compiled(lambda x: x.cumsum(0)), [torch.randn(5000 + i) for i in range(4)], {}
    function(xs[0])
    threads = [threading.Thread(target=lambda i=i: ys.update({i: function(xs[i])})) for i in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    torch.testing.assert_close([ys[i] for i in range(4)], [x.cumsum(0) for x in xs], atol=1e-3, rtol=1e-4)


# ---- What symprim cannot do


def spectrum(x):
    return torch.fft.rfft(x.sin() * 2).abs().cos() + x.sum()


def test_other_ops_run_in_eager_with_one_warning(functions):
    with pytest.warns(UserWarning) as record:
        agree(spectrum, (randn(8),), (randn(12),), fallback=True, dynamic=None)
    (message,) = [str(warning.message) for warning in record if "symprim" in str(warning.message)]
    assert "_fft_r2c" in message and "_fft_c2c" in message
    assert "sin(" in str(functions[0]) and "cos(" in str(functions[1])


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda x: torch.linalg.solve(x.exp() + 9 * torch.eye(3), x).sin(), "_linalg_solve_ex"),
        (lambda x: (torch.complex(x, x.cos()) * 2j).abs() + 1, "complex"),
    ],
    ids=["linear algebra", "complex"],
)
def test_what_runs_in_eager_has_its_gradient(function, words):
    with pytest.warns(UserWarning, match=f"run in eager.*{words}"):
        agree(function, (randn(3, 3),), fallback=True, dynamic=False)


@pytest.mark.filterwarnings("ignore:symprim cannot")
def test_the_counts_of_runs_are_integers():
    agree(lambda x: x.unique_consecutive(True, True, 1), (torch.ones(5, 0, 5),), fallback=True)


def test_a_sparse_tensor_is_left_to_pytorch():
    def function(matrix, x):
        return torch.sparse.mm(matrix, x.sin()).cos()

    matrix, x = torch.eye(3).flip(0).to_sparse(), torch.randn(3, 2)
    torch.testing.assert_close(torch.compile(function, backend="symprim")(matrix, x), function(matrix, x))


@pytest.mark.parametrize(
    "function, x, options, words",
    [
        (spectrum, torch.ones(8), {"options": {"fallback": False}}, "cannot compile _fft_r2c .*'fallback' is False"),
        (torch.sin, torch.ones(2, device="meta"), {}, "only on the CPU.*'meta'"),
        (torch.sin, torch.ones(2), {"options": {"fall_back": False}}, "no option 'fall_back'"),
        (torch.sin, torch.ones(2), {"mode": "max-autotune"}, "no mode 'max-autotune'"),
    ],
)
@pytest.mark.quick
def test_clear_refusals(function, x, options, words):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=words):
        torch.compile(lambda x: function(x), backend="symprim", **options)(x)


@pytest.mark.quick
def test_bad_data_is_an_error_that_names_the_line():
    function = compiled(lambda table, i, divisor: (F.embedding(i, table), i // divisor), dynamic=False)
    for index, divisor, words in (3, 1, "out of range"), (-1, 1, "out of range"), (0, 0, "divided by zero"):
        with pytest.raises(RuntimeError, match=f"test_backend.py.*{words}"):
            function(torch.ones(3, 2), torch.tensor([index]), torch.tensor([divisor]))
