"""Checks symprim on real ONNX models, against ONNX Runtime and PyTorch.

Models are fetched or exported into WORK_FOLDER once, and reused on later runs.
"""

import argparse
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import networks
import numpy as np
import onnx
import onnxruntime
import torch
from huggingface_hub import hf_hub_download

Arrays = dict[str, np.ndarray]
Sizes = dict[str, int]

TOLERANCE = 1e-4  # Of an output's range, or of a gradient's largest element.


@dataclass
class Model:
    name: str
    inputs: dict[str, list[int | str]]
    shapes: list[Sizes]  # The second is also the exporter's example.
    network: Callable[[], torch.nn.Module] | None = None
    dynamo: bool = False
    has_gradient_check: bool = False

    def build(self) -> torch.nn.Module:
        assert self.network
        torch.manual_seed(0)
        return self.network().eval()

    def sample(self, sizes: Sizes) -> Arrays:
        random = np.random.default_rng(0)
        shapes = {name: [sizes.get(str(dim), dim) for dim in dims] for name, dims in self.inputs.items()}
        return {name: random_input(random, name, shape) for name, shape in shapes.items()}


def random_input(random: np.random.Generator, name: str, shape: list) -> np.ndarray:
    if name == "input_ids":
        return random.integers(0, 30000, shape)
    if name == "token_type_ids":
        return random.integers(0, 2, shape)
    if name == "attention_mask":
        return (np.arange(shape[1]) < random.integers(1, shape[1] + 1, (shape[0], 1))).astype(np.int64)
    return random.standard_normal(shape, np.float32)


def sizes_of(names: str, *rows: tuple[int, ...]) -> list[Sizes]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def all_models() -> Iterator[Model]:
    tokens: list[int | str] = ["batch", "seq"]
    image: dict[str, list[int | str]] = {"image": ["batch", 3, "height", "width"]}
    cache: list[int | str] = ["batch", 2, "past", 8]
    yield Model(
        "minilm",
        dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], tokens),
        sizes_of("batch seq", (1, 16), (3, 1), (8, 128)),
    )
    yield Model(
        "resnet18",
        image,
        sizes_of("batch height width", (1, 224, 224), (2, 64, 75), (5, 33, 32)),
        networks.ResNet18,
        has_gradient_check=True,
    )
    for dynamo, exporter in [(False, "script"), (True, "dynamo")]:
        yield Model(
            f"distilgpt2_{exporter}",
            dict.fromkeys(["input_ids", "attention_mask"], tokens),
            sizes_of("batch seq", (1, 1), (2, 7), (3, 40)),
            networks.DistilGpt2,
            dynamo,
            has_gradient_check=not dynamo,
        )
        yield Model(
            f"decoder_{exporter}",
            {"x": ["batch", "seq", 16], "past_keys": cache, "past_values": cache},
            sizes_of("batch seq past", (1, 6, 0), (3, 4, 5), (2, 1, 9)),
            networks.DecoderLayer,
            dynamo,
            has_gradient_check=not dynamo,
        )
        pictures = sizes_of("batch height width", (1, 16, 16), (2, 23, 30), (3, 41, 9))
        yield Model(f"unet_{exporter}", image, pictures, networks.UNet, dynamo)
        yield Model(f"detector_{exporter}", image, pictures, networks.DetectionHead, dynamo)


def export(model: Model, path: Path) -> None:
    """The older exporter folds nothing, so that each parameter is an initializer of the same name."""
    example = tuple(map(torch.from_numpy, model.sample(model.shapes[1]).values()))
    axes = {
        name: {axis: dim for axis, dim in enumerate(dims) if isinstance(dim, str)}
        for name, dims in model.inputs.items()
    }
    options = (
        {"dynamic_shapes": axes, "verbose": False}
        if model.dynamo
        else {"dynamic_axes": axes, "do_constant_folding": False, "opset_version": 17}
    )
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.build(),
            example,
            path,
            input_names=list(model.inputs),
            dynamo=model.dynamo,
            **options,
        )


def fetch(model: Model, folder: Path) -> Path:
    path = folder / f"{model.name}.onnx"
    if not path.exists() and model.network:
        export(model, path)
    elif not path.exists():
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return path


def run_onnxruntime(path: Path, inputs: list[np.ndarray]) -> list[np.ndarray]:
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {given.name: array for given, array in zip(session.get_inputs(), inputs, strict=True)})


class Symprim:
    """The command, with a scratch folder and a compile cache of its own."""

    def __init__(self, command: str, folder: Path) -> None:
        self.command, self.folder, self.cache = command, folder, folder / "cache"

    def call(self, *arguments: str | Path) -> str:
        environment = {**os.environ, "SYMPRIM_CACHE_DIR": str(self.cache)}
        done = subprocess.run([self.command, *arguments], capture_output=True, text=True, env=environment, check=False)
        require(
            done.returncode == 0,
            f"symprim {arguments[0]} ended with {done.returncode}: {done.stderr.strip()}",
        )
        return done.stdout

    def run(self, path: Path, inputs: list[np.ndarray]) -> list[np.ndarray]:
        files = [self.folder / f"input{index}.npy" for index in range(len(inputs))]
        for file, array in zip(files, inputs, strict=True):
            np.save(file, array)
        results = self.folder / "results"
        shutil.rmtree(results, ignore_errors=True)
        self.call("run", path, *files, "--backend", "native", "-o", results)
        return [np.load(file) for file in sorted(results.iterdir(), key=lambda file: int(file.stem))]


class MismatchError(Exception):
    pass


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise MismatchError(complaint)


def difference(found: np.ndarray, wanted: np.ndarray) -> float:
    require(
        (found.dtype, found.shape) == (wanted.dtype, wanted.shape),
        f"found {found.dtype}{found.shape}, not {wanted.dtype}{wanted.shape}",
    )
    require(bool(np.isfinite(found).all()), "a result is not finite")
    return float(np.abs(found - wanted).max())


def check_dims(symprim: Symprim, model: Model, path: Path) -> str:
    dump = symprim.call("decompose", "--symbolic", path)
    require(not re.search(r"^\s*bind ", dump, re.MULTILINE), "a size is bound at run time")
    return f"{len(dump.splitlines())} lines, and no size is bound at run time"


def check_outputs(symprim: Symprim, model: Model, path: Path) -> str:
    worst, caches = 0.0, set()
    for sizes in model.shapes:
        inputs = list(model.sample(sizes).values())
        for found, wanted in zip(symprim.run(path, inputs), run_onnxruntime(path, inputs), strict=True):
            worst = max(worst, difference(found, wanted) / float(np.ptp(wanted)))
        require(worst <= TOLERANCE, f"at {sizes}, off by {worst:.1e} of the range")
        caches.add(frozenset(symprim.cache.rglob("*")))
    require(len(caches) == 1 and all(caches), "the model was not compiled exactly once")
    return f"within {worst:.1e} of the range at {len(model.shapes)} shapes"


def torch_gradients(model: Model, inputs: list[np.ndarray]) -> tuple[list[np.ndarray], Arrays]:
    """Gives a random gradient for each output, and the gradients that follow for the parameters."""
    network = model.build()
    results = network(*map(torch.from_numpy, inputs))
    outputs = results if isinstance(results, tuple) else (results,)
    seeds = [torch.randn_like(output) for output in outputs]
    torch.autograd.backward(outputs, seeds)
    parameters = network.named_parameters(remove_duplicate=False)
    return [seed.numpy() for seed in seeds], {name: p.grad.numpy() for name, p in parameters if p.grad is not None}


def check_gradients(symprim: Symprim, model: Model, path: Path, *, exported: bool) -> str:
    inputs = list(model.sample(model.shapes[1]).values())
    seeds, wanted = torch_gradients(model, inputs)
    initializers = onnx.load(path, load_external_data=False).graph.initializer
    names = [tensor.name for tensor in initializers if tensor.name in wanted]
    distinct = {gradient.ctypes.data for gradient in wanted.values()}
    require(len(names) == len(distinct), f"the model names {len(names)} of {len(distinct)} parameters")
    graph = symprim.folder / ("gradient.onnx" if exported else "gradient.prim")
    symprim.call("grad", path, *(["--wrt", ",".join(names)] if exported else ["--wrt-weights"]), "-o", graph)
    if exported:
        onnx.checker.check_model(graph)
    results = (run_onnxruntime if exported else symprim.run)(graph, inputs + seeds)
    require(
        len(results) == len(seeds) + len(names),
        f"{len(results) - len(seeds)} gradients, not {len(names)}",
    )
    worst = 0.0
    for name, found in zip(names, results[len(seeds) :], strict=True):
        worst = max(worst, difference(found, wanted[name]) / float(np.abs(wanted[name]).max()))
        require(
            worst <= TOLERANCE,
            f"the gradient of {name} is off by {worst:.1e} of its largest element",
        )
    return f"{len(names)} weights, within {worst:.1e}"


def check(command: str, model: Model, path: Path) -> bool:
    checks: dict[str, Callable[[Symprim, Model, Path], str]] = {
        "dims": check_dims,
        "outputs": check_outputs,
    }
    if model.has_gradient_check:
        checks["gradients"] = functools.partial(check_gradients, exported=False)
        checks["exported gradients"] = functools.partial(check_gradients, exported=True)
    passed = True
    for title, one_check in checks.items():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            try:
                outcome = "ok: " + one_check(Symprim(command, Path(folder)), model, path)
            except MismatchError as mismatch:
                outcome, passed = f"FAILED: {mismatch}", False
        print(f"{model.name:18} {title:19} {outcome}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", metavar="SYMPRIM_COMMAND")
    parser.add_argument("folder", metavar="WORK_FOLDER", type=Path)
    parser.add_argument("--only", default="", metavar="PATTERN", help="take the models whose names match")
    parser.add_argument("--fetch", action="store_true", help="only fetch and export the models")
    options = parser.parse_args()
    models = [model for model in all_models() if re.search(options.only, model.name)]
    if not models:
        parser.error(f"no model's name matches '{options.only}'")
    options.folder.mkdir(parents=True, exist_ok=True)
    onnxruntime.set_default_logger_severity(3)
    paths = [fetch(model, options.folder) for model in models]
    if options.fetch:
        return 0
    outcomes = [check(options.command, model, path) for model, path in zip(models, paths, strict=True)]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
