"""The ONNX and StableHLO that symprim writes, run by ONNX Runtime, XLA and IREE through the example adapters."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs/examples"
SYMPRIM = os.environ.get("SYMPRIM", ROOT / "build/symprim")


def sweep(adapter, *arguments):
    command = [sys.executable, EXAMPLES / "keep_warm.py", adapter, SYMPRIM, "test", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def expect_pass(name, *arguments):
    done = sweep(EXAMPLES / f"{name}_back_end.py", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def primitives():
    listing = subprocess.run([SYMPRIM, "ops"], capture_output=True, text=True, check=True).stdout
    return [line.split()[0] for line in listing.splitlines() if line.split()[1] == "primitive"]


# Sizes from data are beyond XLA. Its subnormals and -0 differ, which the edge cases of three ops show.
@pytest.mark.parametrize("op", sorted(set(primitives()) - {"nonzero"}))
def test_xla_runs_each_primitive(op):
    expect_pass("xla", "--op", f"{op}:0" if op in ("add", "div", "log") else op)


def test_xla_gives_the_arc_tangents_of_a_long_vector(tmp_path):
    (tmp_path / "f.prim").write_text("func main(%x: f32[n, 64]) { %y = atan(%x); return %y }")
    expect_pass("xla", tmp_path / "f.prim")


# The ONNX cannot keep a NaN's bits, which the edge cases of two ops show.
@pytest.mark.parametrize("op", primitives())
def test_onnx_runtime_runs_each_primitive(op):
    expect_pass("onnxruntime", "--op", f"{op}:0" if op in ("bitcast", "constant") else op)


@pytest.mark.parametrize("op", ["meshgrid", "mean_grad", "einsum", "embedding_grad", "cumsum_grad", "cond_grad"])
def test_onnx_runtime_keeps_empty_tensors_and_untaken_branches(op):
    expect_pass("onnxruntime", "--op", op)


@pytest.mark.parametrize("op", ["softmax:0", "sum:0", "concat:0", "cond:0"])
def test_iree_compiles_once_for_all_shapes(op):
    assert "skipped" not in expect_pass("iree", "--op", op)


@pytest.mark.parametrize(
    ("statement", "said"), [("raise ValueError('no\\nway')", "status 1: no way"), ("os.abort()", "the back end died")]
)
def test_a_warm_adapter_that_fails_is_reported_and_the_sweep_goes_on(tmp_path, statement, said):
    (tmp_path / "adapter.py").write_text(f"import os\ndef main(folder, out):\n    {statement}\n")
    done = sweep(tmp_path / "adapter.py", "--op", "abs:1")
    assert done.returncode == 1
    assert said in done.stdout
    assert "0 passed, 2 failed" in done.stdout
