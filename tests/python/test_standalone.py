"""A sample of ops, with their gradients, as standalone C on several targets, against the reference."""

import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

import symprim
from symprim import ops

DRIVER = Path(__file__).with_name("standalone_driver.c")
FLAGS = ["-O1", "-Wall", "-Wextra", "-Werror"]
TARGETS = {
    "aarch64": (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
    "gcc-openmp": (["gcc", "-std=c11", "-fopenmp", "-DSYMPRIM_OPENMP"], []),
    "clang-16-lanes": (["clang", "-DLANES=16", "-Wno-psabi", "-funsafe-math-optimizations"], []),
}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    builder = symprim.Builder()
    x, w = builder.parameter("x", "f32", ["n", "d"]), builder.parameter("w", "f32", ["d"])
    image, narrow = ops.reshape(x, shape=[1, 1, "n", "d"]), ops.cast(x, dtype="f16")
    f = builder.finish(
        ops.layer_norm(x, w),
        ops.softmax(x, axis=0),
        ops.gelu(x + w),
        ops.concat([x, ops.tanh(x)], axis=1),
        x @ ops.transpose(x, perm=[1, 0]),
        ops.max_pool(image, kernel=[2, 2], stride=[2, 2]),
        ops.cumsum(x, axis=1),
        ops.median(x),
        ops.gather(x, ops.argmax(w), axis=1),
        ops.atan2(x, w) + ops.sin(x * 100),
        ops.log1p(x * x),
        ops.cast(narrow + narrow, dtype="f32"),
        ops.sum(ops.masked_select(x, x > 0)),
    ).grad()
    folder = tmp_path_factory.mktemp("standalone")
    f.save(folder / "f.c")
    return f, folder


def expect_agreement(f, driver, shapes, weights=b""):
    random = np.random.default_rng(0)
    inputs = [np.array(random.standard_normal(shape), np.float32) for shape in shapes]
    packed = b"".join(np.int64([x.size, *x.shape, *[0] * (16 - x.ndim)]).tobytes() + x.tobytes() for x in inputs)
    packed += weights
    wanted = f.compile(backend="reference")(*inputs)
    command = [*driver, *(str(y.size) for y in wanted)]
    found = np.frombuffer(subprocess.run(command, input=packed, capture_output=True, check=True).stdout, np.float32)
    assert found.size == sum(y.size for y in wanted)
    for y, part in zip(wanted, np.split(found, np.cumsum([y.size for y in wanted])[:-1]), strict=True):
        np.testing.assert_allclose(part, y.ravel(), rtol=0, atol=2e-5 * np.abs(y).max())


@pytest.mark.parametrize("target", TARGETS)
def test_matches_the_reference(sample, target):
    f, folder = sample
    compiler, runner = TARGETS[target]
    subprocess.run([*compiler, *FLAGS, "-I.", DRIVER, "f.c", "-lm", "-o", target], cwd=folder, check=True)
    n, d = 70, 131
    shapes = [
        (n, d),
        (d,),
        (n, d),
        (n, d),
        (n, d),
        (n, 2 * d),
        (n, n),
        (1, 1, n // 2, d // 2),
        (n, d),
        (),
        (n,),
        (n, d),
        (n, d),
        (n, d),
        (),
    ]
    expect_agreement(f, [*runner, folder / target], shapes)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 compiler")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_compiles_cleanly_for_avx512(sample, compiler):
    subprocess.run([compiler, *FLAGS, "-mavx512f", "-mfma", "-mf16c", "-c", "f.c"], cwd=sample[1], check=True)


@pytest.mark.parametrize("flags", ["gcc -Ofast", "gcc -funsafe-math-optimizations", "clang -ffinite-math-only"])
def test_refuses_fast_math_and_says_what_to_add(sample, flags):
    command = [*flags.split(), "-E", "f.c"]
    assert "-fno-fast-math" in subprocess.run(command, cwd=sample[1], capture_output=True, text=True).stderr
    subprocess.run([*command, "-fno-fast-math"], cwd=sample[1], capture_output=True, check=True)


CONTROL = """version 2
func double(%x: f32[n]) { %y = concat([%x, %x], axis=0); return %y }
func negate(%x: f32[n]) { %y = neg(%x); return %y }
func step(%h: f32[d], %seen: f32[n], %x: f32[d]) {
  %s = add(%h, %x); %next = tanh(%s); %total = sum(%x); %p = less(0, %total)
  %part = cond(%p, %next, then=@double, otherwise=@negate)
  %more = concat([%seen, %part], axis=0)
  return %next, %more, %h
}
func halve(%go: bool[], %x: f32[n]) {
  %y = mul(%x, 0.5); %top = max(%y); %more = less(0.01, %top)
  return %more, %y
}
func main(%h: f32[d], %x: f32[t, d]) {
  _, %seen, %all = scan(%h, %h, %x, body=@step, carries=2, scanned=1)
  _, %small = while(true, %seen, body=@halve, carries=2)
  return %small, %all
}"""


def test_runs_branches_and_loops(tmp_path):
    f = symprim.parse(CONTROL)
    f.save(tmp_path / "f.c")
    subprocess.run(["gcc", "-std=c11", *FLAGS, "-I.", DRIVER, "f.c", "-lm", "-o", "main"], cwd=tmp_path, check=True)
    expect_agreement(f, [tmp_path / "main"], [(5,), (9, 5)])


def test_runs_a_cascade(tmp_path):
    builder, random = symprim.Builder(), np.random.default_rng(1)
    x = builder.parameter("x", "f32", ["n", 16, "h", "w"])
    for shape, groups in ((48, 16, 1, 1), 1), ((48, 1, 3, 3), 48), ((16, 48, 1, 1), 1):
        filters = builder.weight(f"w{shape[1]}", random.standard_normal(shape, np.float32))
        x = ops.relu(ops.conv(x, filters, padding=shape[2] // 2, groups=groups))
    f = builder.finish(x)
    f.save(tmp_path / "f.c")
    assert "run_cascade, " in (tmp_path / "f.c").read_text()
    compiler = TARGETS["gcc-openmp"][0]
    subprocess.run([*compiler, *FLAGS, "-I.", DRIVER, "f.c", "-lm", "-o", "main"], cwd=tmp_path, check=True)
    expect_agreement(f, [tmp_path / "main"], [(1, 16, 61, 30)], (tmp_path / "f.c.weights").read_bytes())


def test_a_seed_without_data_is_drawn_anew(tmp_path):
    text = "func f(%random_seed: i64[]) {\n %u = uniform(%random_seed, shape=[], dtype=f64)\n return %u\n}"
    symprim.parse(text).save(tmp_path / "f.c")
    (tmp_path / "main.c").write_text("""
        #include "f.h"
        static double draw(int64_t *seed) {
          static char workspace[1 << 16];
          double u = -1;
          f_tensor input = {.data = seed}, result = {.data = &u};
          f_call call = {.inputs = &input, .results = &result};
          call.workspace = workspace;
          call.workspace_size = sizeof workspace;
          f_run(&call);
          return u;
        }
        int main(void) { return draw(0) == draw(0) || draw(&(int64_t){7}) != 0.5243459416779314; }
    """)
    subprocess.run(["gcc", "-std=c11", *FLAGS, "main.c", "f.c", "-lm", "-o", "main"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "main"], check=True)


@pytest.mark.parametrize("compiler", ["gcc", "clang", "aarch64-linux-gnu-gcc"])
def test_compiles_other_kinds_of_kernel_cleanly(tmp_path, compiler):
    symprim.parse("""func f(%p: bool[n, d], %x: u8[n, d], %h: f16[n, d], %w: f64[n, d], %i: i64[n, k]) {
      %a = where(%p, %x, 3)
      %b = take_along_axis(%h, %i, axis=1)
      %c = take_along_axis(%w, %i, axis=0)
      %s = sum(%i, axis=0)
      %e = shift_right(%s, %s)
      return %a, %b, %c, %e
    }""").save(tmp_path / "f.c")
    assert "WHOLE_BYTES(p" in (tmp_path / "f.c").read_text()
    symprim.parse("""func g(%x: f32[n, 32, h + 2, w + 2], %f: f32[32, 32, 3, 3]) {
      %y = conv(%x, %f)
      return %y
    }""").save(tmp_path / "g.c")
    is_x86 = platform.machine() == "x86_64" and not compiler.startswith("aarch64")
    for target in ["-march=x86-64-v3", "-march=x86-64-v4"] if is_x86 else ["-O2"]:
        subprocess.run([compiler, *FLAGS, target, "-c", "f.c", "g.c"], cwd=tmp_path, check=True)
