import re
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import symprim
from symprim import ops

DOCS = Path(__file__).parents[2] / "docs"


def function(parameters, body):
    return symprim.parse(f"func main({parameters}) {{\n{body}\n return %y\n}}")


@pytest.fixture(scope="module")
def double():
    return function("%x: f32[n, d]", "%y = add(%x, %x)").compile()


@pytest.mark.parametrize("page", ["guides/python.md", "guides/python-host.md"])
def test_the_manual_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert len(blocks) >= 2
    exec("\n".join(blocks), {})


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
UNALIGNED = np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(4, 6)


@pytest.mark.parametrize(
    "x",
    [
        GRID,
        GRID.T,
        GRID[::-1, ::2],
        GRID[:0],
        GRID.astype(">f4"),
        UNALIGNED,
        np.broadcast_to(GRID[0], (3, 6)),
    ],
)
def test_any_layout_gives_the_same(double, x):
    (y,) = double(x)
    np.testing.assert_array_equal(y, 2 * x)
    assert y.flags.c_contiguous and y.flags.writeable and not np.may_share_memory(x, y)


def test_dlpack_and_lists(double):
    np.testing.assert_array_equal(double(OnlyDlpack(GRID.T))[0], 2 * GRID.T)
    assert double([[1, 2.5]])[0].tolist() == [[2, 5]]


def test_bf16_crosses_as_f32_and_sizes_come_from_data():
    run = function("%x: bf16[n], %m: bool[n]", "%y = masked_select(%x, %m)").compile()
    (y,) = run(np.float32([257, 1, 3]), [True, False, True])
    assert y.dtype == np.float32 and y.tolist() == [256, 3]


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ((), "1 inputs"),
        ((GRID.astype(float),), "f32.*float64.*astype"),
        ((GRID[0],), "rank 2"),
        (("text",), "f32"),
        (([[1], [2, 3]],), "input 0"),
    ],
)
def test_bad_inputs_raise_and_leave_it_usable(double, inputs, words):
    with pytest.raises(symprim.Error, match=words):
        double(*inputs)
    assert double(GRID)[0][0, 1] == 2


def test_inputs_and_results_go_by_name():
    run = symprim.parse(
        'func f(%x: f32[n], %"past.0": f32[n]) { %y = sub(%x, %"past.0"); %i = nonzero(%x); return %y, %i, %y }'
    ).compile(backend="reference")
    past, out = {"past.0": [1]}, np.zeros(1, np.float32)
    assert (run.input_names, run.result_names) == (("x", "past.0"), ("y", "i", "y"))
    assert run([5], **past)[0] == run(**past, x=[5])[0] == run.run({**past, "x": [5]}, out={"y": out})[0] == out == 4
    assert run.named([5], **past) == {"y": 4, "i": 0, 2: 4}
    assert run.shapes([5], **past) == [(1,), (None, 1), (1,)]
    for bad, words in [
        (lambda: run([5], x=[5]), "'x' is given twice"),
        (lambda: run(**past), r"missing: \['x'\]"),
        (lambda: run([5], past=[1]), "no input is named 'past'.*past.0"),
        (lambda: run([5], [5], [5]), "takes 2 inputs, but 3"),
        (lambda: run.run({0: [5]}), "no input is named 0"),
        (lambda: run.run([[5], [1]], out={"z": out}), "no result is named 'z'"),
    ]:
        with pytest.raises(symprim.Error, match=words):
            bad()


def test_a_call_draws_anew_unless_it_is_given_a_seed():
    run = function("%random_seed: i64[]", "%y = uniform(%random_seed, shape=[8])").compile(backend="reference")
    assert run()[0].tolist() != run()[0].tolist() and run(7)[0].tolist() == run(random_seed=7)[0].tolist()


def test_a_large_result_needs_no_seed_either():
    run = function("%random_seed: i64[]", "%y = uniform(%random_seed, shape=[100000])").compile(backend="interpreter")
    assert abs(run()[0].mean() - 0.5) < 0.01


def test_the_inputs_of_a_gradient_pass_over_the_seed():
    f = function("%x: f32[n], %random_seed: i64[]", "%y = dropout(%x, %random_seed, rate=0.5)")
    run, ones = f.grad().compile(backend="reference"), np.ones(64, np.float32)
    y, dx = run(ones, ones)
    assert y.tolist() == dx.tolist() != run(ones, ones)[0].tolist()
    assert run(ones, ones, random_seed=7)[1].tolist() == run(ones, 7, ones)[1].tolist()


def test_errors_name_the_cause():
    with pytest.raises(symprim.Error, match="line 2, column 6.*softmax"):
        function("%x: f32[n]", "%y = sofmax(%x)")
    with pytest.raises(symprim.Error, match="gather.*41"):
        function("%x: f32[n], %i: i64[]", "%y = gather(%x, %i)").compile()([1], 41)
    with pytest.raises(AttributeError, match="softmax"):
        ops.sofmax  # noqa: B018


def test_a_builder_refuses_foreign_values_and_goes_on():
    builder = symprim.Builder()
    x, foreign = builder.parameter("x", "f32", ["?"]), symprim.Builder().parameter("x", "f32", [2])
    for bad, words in [(foreign, "another function"), (object(), "object"), (2**70, "overflows")]:
        with pytest.raises(symprim.Error, match=words):
            ops.add(x, bad)
    y = ops.cast(ops.pad(-x, before=[0], after=[-1 * x.shape[0] % 4], mode="edge"), dtype="i32")
    assert builder.finish(y).compile()([1, 2, 3])[0].tolist() == [-1, -2, -3, -3]


def test_weights_become_inputs(tmp_path):
    np.float32([2, 3]).tofile(tmp_path / "w.bin")
    (tmp_path / "f.prim").write_text(
        'func f(%x: f32[2]) {\n weight %w: f32[2] from "w.bin"\n %y = mul(%x, %w)\n return %y\n}'
    )
    f = symprim.load(tmp_path / "f.prim")
    weights = f.weights()
    y, dw = f.lift_weights().grad(weights).compile()([5, 7], *weights.values(), [1, 1])
    assert (y.tolist(), dw.tolist()) == ([10, 21], [5, 7])


def test_other_threads_run_while_kernels_do():
    run = function("%x: f32[n]", "%y = sort(%x)").compile(threads=1)
    x, ticks = np.random.default_rng(0).random(1_000_000, np.float32), 0
    worker = threading.Thread(target=run, args=(x,))
    worker.start()
    while worker.is_alive():
        ticks += 1
        time.sleep(0)
    assert ticks > 20
