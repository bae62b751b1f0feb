"""Building, walking and proving, as a host's author does them."""

import pickle

import numpy as np
import pytest

import symprim
from symprim import dims, ops


def run(f, *inputs):
    return [result.tolist() for result in f.compile(backend="reference")(*inputs)]


@pytest.fixture
def builder():
    return symprim.Builder()


def test_weights_are_copied_named_and_saved(builder, tmp_path):
    data = np.float32([[1, 2], [3, 4]]).T
    x = builder.parameter("x", "f32", ["n", 2])
    y = x @ builder.weight("fc.weight", data) + builder.weight("shift", [0.5, 0], trainable=False)
    data[:] = 0
    builder.finish(y).save(tmp_path / "f.prim")
    f = symprim.load(tmp_path / "f.prim")
    assert list(f.weights()) == ["fc.weight"]
    assert run(f.grad(["fc.weight"]), [[1, 0]], [[1, 2]]) == [[[1.5, 3]], [[1, 2], [0, 0]]]


@pytest.mark.parametrize(
    ("data", "dtype", "wanted"),
    [(np.uint8([7]), None, "u8"), (np.array([7], ">f8"), None, "f64"), ([7], None, "i64"), ([7], "i4", "i4")],
)
def test_a_weight_has_the_type_of_its_data_or_the_one_given(builder, data, dtype, wanted):
    weight = builder.weight("w", data, dtype)
    assert (weight.dtype, weight.data().tolist()) == (wanted, [7])


def test_bad_weights_are_refused(builder):
    builder.parameter("x", "f32", [])
    builder.weight("w", 1.0)
    for arguments, words in [
        (("x", 1.0), "a parameter and a weight are named 'x'"),
        (("w", 1.0), "two weights"),
        (("v", np.zeros(1), "f32"), "'v': the data must be f32, but is float64"),
        (("v", np.zeros(1, complex)), "not a type"),
    ]:
        with pytest.raises(symprim.Error, match=words):
            builder.weight(*arguments)


def test_names_of_values_and_results_last(builder, tmp_path):
    x = builder.parameter("x", "f32", ["n"])
    hidden = ops.exp(x).named("hidden")
    assert (x * 1).named("other").name == "x"
    f = builder.finish(hidden + 1, same=x, twice=hidden, sum=hidden + x)
    assert "%hidden: f32[n] = exp(%x)" in str(f)
    f.save(tmp_path / "f.prim")
    for g in f, f.decompose(), pickle.loads(pickle.dumps(f.decompose())), symprim.load(tmp_path / "f.prim"):
        assert g.result_names[1:] == ("same", "twice", "sum")
        assert run(g, [0]) == [[2], [0], [1], [1]]


def test_sources_reach_dumps_gradients_and_errors(builder):
    x, i = builder.parameter("x", "f32", ["n"]), builder.parameter("i", "i64", [1])
    builder.set_source("my\nmodel.py", 12)
    y = ops.gather(x, i)
    builder.set_source(None, 30)
    f = builder.finish(ops.sin(y))
    lowered = symprim.parse(str(symprim.parse(str(f.grad())).decompose()))
    assert {node.source for node in lowered.nodes if node.results and node.op != "constant"} == {
        ("gather", "my?model.py", 12),
        ("gather_grad", "my?model.py", 12),
        ("sin", None, 30),
        ("sin_grad", None, 30),
    }
    with pytest.raises(symprim.Error, match=r"gather 'my\?model.py' \(line 12\)"):
        run(f, [1], [5])


def test_checks_are_proved_refuted_or_run(builder):
    x, i = builder.parameter("x", "f32", ["n"]), builder.parameter("i", "i64", ["m"])
    (n,), (m,) = x.shape, i.shape
    builder.check(n + 1 > 0)
    builder.check(dims.equal(n % 2, 0) | (m < 1), "pairs are needed")
    builder.check_range(i, 0, n)
    for bad, words in [
        (n < 0, "never true"),
        ("nn > 1", "no parameter's type"),
        (n == m, "dims.equal"),
        (n, "condition"),
    ]:
        with pytest.raises(symprim.Error, match=words):
            builder.check(bad)
    f = builder.finish(x)
    assert [node.op for node in f.nodes] == ["check", "check_range"]
    assert run(f, [1, 2], [1]) == [[1, 2]]
    for inputs, words in [(([1], [0]), "pairs are needed"), (([1, 2], [2]), "out of range")]:
        with pytest.raises(symprim.Error, match=words):
            run(f, *inputs)


def test_a_size_is_bound_from_data(builder):
    x, count = builder.parameter("x", "f32", ["n"]), builder.parameter("count", "i32", [])
    k = builder.bind(count, "k")
    builder.check(k <= x.shape[0])
    assert builder.bind(ops.shape(x) * 2, "twice") == 2 * x.shape[0] == builder.dim("twice")
    y = ops.slice(x, axes=[0], starts=[0], ends=["k"])
    f = builder.finish(y, ops.arange(end=k + 1))
    assert run(f, [5, 6, 7], 2) == [[5, 6], [0, 1, 2]]
    with pytest.raises(symprim.Error, match="k"):
        run(f, [5], 2)


def test_binding_a_known_name_checks_it(builder):
    x, count = builder.parameter("x", "f32", ["n"]), builder.parameter("count", "i64", [])
    with pytest.raises(symprim.Error, match="integer tensor of one element"):
        builder.bind(x)
    builder.bind(count, "n")
    with pytest.raises(symprim.Error, match="must equal"):
        run(builder.finish(x), [1], 2)


def test_dims_compare_and_hash(builder):
    n, m = builder.parameter("x", "f32", ["n", "m"]).shape
    other = symprim.Builder().parameter("x", "f32", ["n"]).shape[0]
    assert 2 * (n + 1) == n + 2 + n and n != m and n != other and n != 1 and n - n == 0
    assert len({n, m, n + 0, other, n - n, 0, np.int64(2) * n, n * 2}) == 5
    assert n < n + 1 and not n * m < 0 and max(n + 2, n) == n + 2
    with pytest.raises(symprim.Error, match="neither proved nor refuted"):
        bool(n < m)
    with pytest.raises(symprim.Error, match="another function"):
        n + other


def test_the_prover_stands_alone():
    shapes = symprim.Shapes()
    t, n = shapes.dim("t"), shapes.dim("n")
    shapes.assume("t % 8 == 0")
    shapes.assume((t <= 512) & (n > 0))
    assert [shapes.prove("t % 2 == 0"), dims.prove(t > 512), dims.equal(t, n).prove()] == [True, False, None]
    assert (~((t > 512) | (n < 1))).prove() and dims.prove(dims.not_equal(3, 4))
    assert (t // 2).bounds() == (0, 256) and (-n).bounds() == (None, -1) and (t % 4).simplify() == 0
    assert dims.minimum(t, 512).simplify() == t and dims.maximum(2, 3) == 3 and dims.broadcast(1, n) == n
    choice = dims.select(t < n, t // 3, 7)
    assert (choice.kind, choice.operands[1].operands, t.name) == ("select", (t, 3), "t")
    shapes.solve({2 * t + 1: 33, "n": 20})
    assert choice.evaluate() == 5
    with pytest.raises(symprim.Error, match="contradicts"):
        shapes.assume("t == 3")


def test_a_function_can_be_walked():
    f = symprim.parse("func f(%x: f32[n, 4]) {\n%a, _ = split(%x, num=2)\n%y = mul(%a, 3)\nreturn %y\n}").decompose()
    check, *_, cut, three, product = f.nodes
    half = f.dim("n // 2")
    assert (check.op, str(check.arguments["condition"])) == ("check", "n % 2 == 0") and f.prove("n != 1")
    assert (cut.op, cut.source, cut.operands) == ("slice", ("split", None, 2), f.parameters)
    assert (cut.arguments["axes"], cut.arguments["ends"], cut.size_value(half).dtype) == ([0], [half], "i64")
    assert (three.arguments, three.results[0].data(), cut.results[0].data()) == ({"value": 3, "dtype": "f32"}, 3, None)
    assert {value: 1 for value in product.results}[f.results[0]] and f.results[0].shape == (half, 4)
    with pytest.raises(symprim.Error, match="finished"):
        f.results[0] + 1


def test_weights_are_written_back(builder):
    x = builder.parameter("x", "bf16", [2])
    f = builder.finish(y=x * builder.weight("scale", [1, 1], "bf16") + builder.weight("shift", [5, 5], "bf16"))
    tuned = f.with_weights({"scale": f.weights()["scale"] * 2})
    assert (run(f, [1, 2]), run(tuned, [1, 2]), tuned.result_names) == ([[6, 7]], [[7, 9]], ("y",))
    for weights, words in [
        ({"scael": [1, 1]}, "did you mean 'scale'"),
        ({"x": [1, 1]}, "no weight is named 'x'"),
        ({"scale": [1]}, r"must be bf16\[2\], but is given bf16\[1\]"),
        ({"scale": np.ones(2)}, "'scale'.*float64"),
    ]:
        with pytest.raises(symprim.Error, match=words):
            f.with_weights(weights)


def scaling(factor):
    builder = symprim.Builder()
    x, shift = builder.parameter("x", "f64", ["n"]), builder.parameter("shift", "f64", [])
    return builder.finish(x * builder.weight("w", factor, "f64") + shift)


def test_models_are_called_with_their_weights(builder):
    double, triple, x = scaling(2), scaling(3), builder.parameter("x", "f64", ["m"])
    (y,) = builder.call(double, *builder.call(double, x, shift=1), 0)
    f = builder.finish(*builder.call(triple, shift=x.shape[0], x=y))
    assert f.weights() == {"w": 2, "w_2": 3}
    assert run(f.grad(f.weights()), [5], [1]) == [[67], 63, 22]


def test_a_bad_call_names_its_cause(builder):
    f, x = scaling(2), builder.parameter("x", "f64", ["m"])
    for inputs, named, words in [
        ((x, 1, 2), {}, "takes 2 inputs"),
        ((x,), {}, "missing.*shift"),
        ((x, 1), {"x": x}, "twice"),
        ((x,), {"shfit": 1}, "no input is named 'shfit'"),
        ((x, x), {}, r"%shift .* f64\[\].* f64\[m\]"),
    ]:
        with pytest.raises(symprim.Error, match=words):
            builder.call(f, *inputs, **named)


def test_a_called_function_keeps_its_lines(builder):
    f = symprim.parse("func f(%x: f32[n]) {\n\n\n\n%y = exp(%x)\nreturn %y\n}")
    (node,) = builder.finish(*builder.call(f, builder.parameter("x", "f32", [2]))).nodes
    assert node.source == ("exp", None, 5)


def test_loops_are_built_and_walked(builder):
    h, xs = builder.parameter("h", "f64", [1]), builder.parameter("xs", "f64", ["t"])
    f = builder.finish(ops.scan(h, xs, body=scaling(2), carries=1, scanned=1))
    assert run(f, [1], [1, 2]) == [[8]] and run(f.jvp(), [1], [1, 2], [1], [10, 100]) == [[8], [124]]
    body = f.nodes[-1].arguments["body"]
    del f, builder, h, xs
    assert [node.op for node in body.nodes] == ["mul", "add"]
