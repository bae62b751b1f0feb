#!/usr/bin/env python3
"""Compares the results and gradients of programs that Paddle saves with Paddle's own.

Each case is saved with dynamic dims and run at two sizes, and then saved and run with static ones. With --record, each
is instead written to an archive with its inputs and Paddle's results, for the tests that run without Paddle.
"""

import argparse
import multiprocessing
import re
import subprocess
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import paddle
from cases import HERE, Case, read_cases

SIZES = [{"n": 2, "m": 3}, {"n": 3, "m": 1}]
Arrays = list[np.ndarray]


def run_in_paddle(case: Case, layer: paddle.nn.Layer, sizes: dict[str, int]) -> tuple[Arrays, Arrays]:
    """The inputs and the results of the case's gradient function."""
    random = np.random.default_rng(0)
    inputs = [spec.sample(sizes, random) for spec in case.inputs]
    tensors = [paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in inputs]
    if isinstance(layer.layer, paddle.nn.layer.rnn.RNNBase):
        layer.train()  # Its kernel has no gradient otherwise.
    results = layer(*tensors)
    layer.eval()
    floats = [y for y in results if y.is_floating_point()]
    seeds = [np.asarray(random.integers(-8, 9, y.shape) / 8, y.numpy().dtype) for y in floats]
    totals = [(y * paddle.to_tensor(dy)).sum().astype("float64") for y, dy in zip(floats, seeds, strict=True)]
    total = sum(totals, paddle.zeros([], "float64"))
    if not total.stop_gradient:
        total.backward()
    gradients = [(paddle.zeros_like(x) if x.grad is None else x.grad) for x in tensors if x.is_floating_point()]
    if case.name.startswith("random"):
        inputs.append(np.asarray(1))  # random_seed
    return inputs + seeds, [y.numpy() for y in results + gradients]


def save(case: Case, layer: paddle.nn.Layer, inputs: Arrays, path: Path, dynamic: bool) -> None:
    specs = []
    for name, spec, x in zip("abcdef", case.inputs, inputs, strict=False):
        dims = [None if dynamic and re.search("[nm]", d) else size for d, size in zip(spec.dims, x.shape, strict=True)]
        specs.append(paddle.static.InputSpec(dims, x.dtype.name, name))
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=specs, full_graph=True), str(path))


def write_arrays(arrays: Arrays, stem: Path) -> list[Path]:
    files = [Path(f"{stem}.{i}.npy") for i in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        np.save(file, array)
    return files


def call(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert not done.returncode, done.stderr.strip() or f"exit status {done.returncode}"


def differences(folder: Path, wanted: Arrays, is_network: bool) -> list[str]:
    found = []
    for i, want in enumerate(wanted):
        got = np.load(folder / f"{i}.npy")
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            found.append(f"result {i} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
        elif is_network:  # A relu near 0 may flip, which changes a gradient.
            if not np.linalg.norm(got - want) <= (2e-2 if i == len(wanted) - 1 else 1e-4) * np.linalg.norm(want):
                found.append(f"result {i} is off by {np.linalg.norm(got - want) / np.linalg.norm(want):.1e}")
        elif not (close := np.isclose(got, want, 2e-4, 2e-5, True) if want.dtype.kind == "f" else got == want).all():
            found.append(f"result {i} has {got[~close][:4]}, not {want[~close][:4]}")
    return found


def compare(case: Case, options: argparse.Namespace, folder: Path) -> None:
    is_network = "models." in case.layer
    for dynamic in (True, False):
        layer = case.make_layer(folder)
        trials = [run_in_paddle(case, layer, sizes) for sizes in (SIZES if dynamic else SIZES[:1])]
        save(case, layer, trials[0][0], folder / "model", dynamic)
        call(options.symprim, "grad", folder / "model.json", "-o", folder / "grad.prim")
        for inputs, wanted in trials:
            files = write_arrays(inputs, folder / "input")
            call(options.symprim, "run", folder / "grad.prim", *files, "--backend", options.backend, "-o", folder)
            found = differences(folder, wanted, is_network)
            assert not found, f"{'dynamic' if dynamic else 'static'} {inputs[0].shape}: " + "; ".join(found)


def record(case: Case, options: argparse.Namespace, folder: Path) -> None:
    layer = case.make_layer(folder)
    inputs, wanted = run_in_paddle(case, layer, SIZES[0])
    save(case, layer, inputs, folder / case.name, dynamic=True)
    write_arrays(inputs, folder / f"{case.name}.in")
    write_arrays(wanted, folder / f"{case.name}.out")


def attempt(case: Case, options: argparse.Namespace, folder: Path) -> None:
    try:
        (record if options.record else compare)(case, options, folder)
    except Exception as error:
        print(f"FAIL {case.name}: {' '.join(str(error).split())[-600:]}", flush=True)
        sys.exit(1)


def passes(case: Case, options: argparse.Namespace, folder: Path) -> bool:
    """In a process of its own, since some of Paddle's kernels crash or hang."""
    child = multiprocessing.get_context("fork").Process(target=attempt, args=(case, options, folder))
    child.start()
    child.join(options.timeout)
    if child.exitcode is None or child.exitcode < 0:
        print(f"FAIL {case.name}: it crashed or did not end", flush=True)
        child.kill()
    return child.exitcode == 0


def write_archive(folder: Path, path: Path) -> None:
    with tarfile.open(path, "w:xz", format=tarfile.USTAR_FORMAT, preset=9) as archive:
        for file in sorted(folder.iterdir(), key=lambda file: (file.suffix, file.name)):
            if file.suffix in (".json", ".pdiparams", ".npy"):
                entry = tarfile.TarInfo(file.name)
                entry.size = file.stat().st_size
                with file.open("rb") as content:
                    archive.addfile(entry, content)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("symprim")
    parser.add_argument("--cases", type=Path, nargs="+", default=sorted(HERE.glob("cases/*.cases")))
    parser.add_argument("--only", default="", help="a pattern for the names of cases, such as 'images_1$'")
    parser.add_argument("--backend", default="interpreter")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for one case")
    parser.add_argument("--record", type=Path, metavar="ARCHIVE")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = [case for path in options.cases for case in read_cases(path) if re.search(options.only, case.name)]
    with tempfile.TemporaryDirectory() as folder:
        failed = sum(not passes(case, options, Path(folder)) for case in cases)
        if options.record and not failed:
            write_archive(Path(folder), options.record)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return int(failed > 0 or not cases)


if __name__ == "__main__":
    sys.exit(main())
