"""Python code that the library calls: registered ops and rules, and the choice of what to keep."""

import contextlib
import pickle
import threading

import numpy as np
import pytest

import symprim
from symprim import dims, ops


def function(parameters, body):
    return symprim.parse(f"func main({parameters}) {{\n{body}\n return %y\n}}")


def run(f, *inputs, backend="reference"):
    return [result.tolist() for result in f.compile(backend=backend)(*inputs)]


def ops_in(f):
    return [node.op for node in f.nodes]


@pytest.fixture(autouse=True)
def forget_ops():
    yield
    for name in "my.op", "my.outer", "relu", "erf", "exp":
        with contextlib.suppress(symprim.Error):
            symprim.unregister(name)


def test_a_composite_has_attributes_checks_and_a_gradient():
    def head(builder, x, bias, count, dtype):
        builder.check(count <= x.shape[0], "too few rows")
        rows = ops.slice(x, axes=[0], starts=[0], ends=[count])
        return ops.cast(rows * rows if bias is None else rows * rows + bias, dtype=dtype), ops.sum(x)

    apply = symprim.register_op("my.op", "x: float, bias: float?, *, count: size, dtype: dtype = f32", head)
    builder = symprim.Builder()
    x, _ = builder.parameter("x", "f32", ["n"]), builder.parameter("other", "bool", ["m"])
    f = pickle.loads(pickle.dumps(builder.finish(*apply(x, count="m", dtype="f64"))))
    assert ops_in(f.grad()) == ["my.op", "my.op_grad"]
    assert run(f.grad(), [2, 3], [True], [1], 10) == [[4], 5, [14, 10]]
    assert run(f.jvp(), [2, 3], [True], [1, 1]) == [[4], 5, [4], 2]
    with pytest.raises(symprim.Error, match="too few rows"):
        run(f, [2], [True, True])


def test_a_gradient_of_ones_own_is_used_and_swept():
    symprim.register_op(
        "my.op", "x: float, y: float", lambda _, x, y: x * y, gradient=lambda _, dy, x, y: (7 * dy, None)
    )
    f = function("%x: f32[n]", "%y = my.op(%x, %x)")
    assert run(f.grad(), [2], [1]) == run(f.jvp(), [2], [1]) == [[4], [7]]
    with pytest.raises(symprim.Error, match=r"dynamic n=\d"):
        f.sweep()
    assert {trial.outcome for trial in function("%x: f32[n]", "%y = mul(%x, %x)").sweep()} == {"passed"}


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_an_opaque_op_runs_in_numpy(backend):
    def roll(xs, by):
        if by == 2:
            raise KeyError("two")
        return np.roll(sum(xs), by)[: 1 if by == 3 else None]

    symprim.register_op("my.op", "xs: float[], *, by: size", lambda _, xs, by: xs[0], opaque=True, run=roll)

    def rolled(by):
        return run(function("%x: f32[n]", f"%z = neg(%x); %y = my.op([%z, %z], by={by})"), [1, 2, 3], backend=backend)

    assert rolled(1) == [[-6, -2, -4]]
    for by, kind, words in [(2, KeyError, "two"), (3, symprim.Error, "shape"), ("n", symprim.Error, "symbolic")]:
        with pytest.raises(kind, match=words):
            rolled(by)


def test_rules_are_replaced_only_in_later_functions():
    text = "%r = relu(%x); %y = erf(%r)"
    before = function("%x: f32[n]", text)
    symprim.register_rule("relu", lambda _, x: x * 3)
    symprim.register_rule("erf", lambda _, x: x + 1)
    f = function("%x: f32[n]", text)
    symprim.unregister("relu")
    assert run(before, [-10]) == run(function("%x: f32[n]", text), [-10]) == [[0]]
    assert run(f, [-10]) == [[-1]] and run(f.decompose(["mul", "add"], only=True), [-10]) == [[-29]]


def test_an_op_may_shadow_a_primitive():
    symprim.register_op("exp", "x: float", lambda builder, x: builder.apply("symprim.exp", x) + 1)
    f = function("%x: f32[n]", "%e = exp(%x); %p = symprim.exp(%x); %z = add(%e, %p); %y = neg(%z)")
    assert [node.is_primitive for node in f.nodes] == [False, True, True, False] and run(f, [0]) == [[-3]]


def test_a_bad_definition_changes_nothing():
    symprim.register_op("my.op", "x: float", lambda _, x: -x)
    for bad, words in [
        (lambda: symprim.register_op("my.op", "x: flot", print), "flot"),
        (lambda: symprim.register_rule("rleu", print), "relu"),
        (lambda: symprim.unregister("softmax"), "nothing is registered"),
    ]:
        with pytest.raises(symprim.Error, match=words):
            bad()
    assert run(function("%x: f32[]", "%y = my.op(%x)"), 1) == [-1]


@pytest.mark.parametrize(
    ("rule", "kind", "words"),
    [
        (lambda _, x: 1 / 0, ZeroDivisionError, "zero"),
        (lambda _, x: ops.sum(x, axis=5), symprim.Error, "line 2.*my.outer: .*axis 5"),
        (lambda _, x: 3, symprim.Error, "expected a Value, not int"),
        (lambda _, x: (), symprim.Error, "no result"),
        (lambda builder, x: builder.finish(x), symprim.Error, "does not finish"),
        (lambda builder, x: builder.weight("w", 1.0), symprim.Error, "cannot add a weight"),
        (lambda builder, x: builder.apply("my.op", x), (symprim.Error, RecursionError), "limit|recursion"),
    ],
)
def test_a_rule_that_fails_leaves_the_builder_usable(rule, kind, words):
    inner = symprim.register_op("my.op", "x: float", rule)
    outer = symprim.register_op("my.outer", "x: float", lambda _, x: inner(x + 1))
    with pytest.raises(kind, match=words):
        function("%x: f32[n]", "%y = my.outer(%x)")
    builder = symprim.Builder()
    x = builder.parameter("x", "f32", ["n"])
    with pytest.raises(kind):
        outer(x)
    assert run(builder.finish(x + 1), [1]) == [[2]]


def test_what_a_callback_was_given_expires():
    seen = []
    symprim.register_op("my.op", "x: float", lambda builder, x: seen.append(x) or x)
    function("%x: f32[n]", "%y = my.op(%x)").decompose(lambda node: seen.append(node.results[0]))
    for value in seen:
        with pytest.raises(symprim.Error, match="after it has returned"):
            value + 1
        with pytest.raises(symprim.Error, match="after it has returned"):
            value.shape  # noqa: B018


def test_threads_share_a_function_whose_rule_is_python():
    symprim.register_op("my.op", "x: float", lambda _, x: x * 2)
    f, found = function("%x: f32[n]", "%y = my.op(%x)"), []
    threads = [threading.Thread(target=lambda: found.append(run(f.grad(), [1], [3]))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [[[2], [6]]] * 4


def test_nodes_are_kept_for_their_attributes_types_and_shapes():
    def is_fused(node):
        if node.op != "softmax":
            return False
        (y,) = node.results
        return node.arguments["axis"] == -1 and y.dtype == "f32" and dims.prove(dims.equal(y.shape[-1] % 4, 0))

    def kept(parameters, call):
        return ops_in(function(parameters, f"%y = {call}").decompose(is_fused)).count("softmax")

    assert kept("%x: f32[n, 4 * d]", "softmax(%x)") == 1
    assert kept("%x: f32[n, 8]", "softmax_grad(%x, %x)") == 1
    assert kept("%x: f32[n, d]", "softmax(%x)") == kept("%x: f64[8]", "softmax(%x)") == 0
    assert kept("%x: f32[8, 8]", "softmax(%x, axis=0)") == 0


def test_a_chooser_that_raises_stops_the_pass():
    f = function("%x: f32[n]", "%y = relu(%x)")
    with pytest.raises(KeyError):
        f.decompose(lambda node: node.arguments["axis"])
    assert "maximum" in ops_in(f.decompose(lambda node: node.is_primitive, only=True))
