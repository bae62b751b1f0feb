"""The cases in cases/, as Paddle layers with their inputs.

A line is `INPUTS | RESULTS` or `INPUTS | LAYER | RESULTS`. RESULTS is Python over the inputs `a`, `b`, ... and the
layer `L`, with the names of `paddle` and of programs.py, and `F` for `paddle.nn.functional`. An input's dims may use
`n` and `m`, and its kind says what it holds:

    [n, 3]       float32 from -2 to 2, with no two alike       unit[n]    float32 between 0 and 1
    f64[n]       the same in float64                           bool[n]    bools
    int5[n]      int64 from 0 to 4                             order[n]   a permutation along the last axis
"""

import importlib.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle

HERE = Path(__file__).parent
MODULE = """
import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import {names}
from paddle import linalg, nn
from programs import *

class Case(nn.Layer):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self, {inputs}):
        L = self.layer
        return paddle.utils.flatten([{results}])
"""
BUILTINS = {"float", "bool", "range"}


@dataclass
class Input:
    kind: str
    dims: list[str]

    def shape(self, sizes: dict[str, int]) -> list[int]:
        return [eval(dim, {}, sizes) for dim in self.dims]

    def sample(self, sizes: dict[str, int], random: np.random.Generator) -> np.ndarray:
        shape = self.shape(sizes)
        count = int(np.prod(shape))
        if self.kind == "bool":
            return np.asarray(random.random(shape) < 0.5)
        if self.kind == "order":
            return random.random(shape).argsort()
        if self.kind.startswith("int"):
            return np.asarray(random.integers(int(self.kind[3:]), size=shape))
        # Far apart, so that no rounding flips a comparison, and with few digits, so that they compress.
        steps = 256 * (count // 256 + 1)
        unit = (random.permutation(steps)[:count].reshape(shape) + 0.5) / steps
        return np.asarray(unit if self.kind == "unit" else unit * 4 - 2, "f8" if self.kind == "f64" else "f4")


@dataclass
class Case:
    name: str
    inputs: list[Input]
    layer: str
    results: str

    def make_layer(self, folder: Path) -> paddle.nn.Layer:
        """Paddle converts a layer from its source, so that goes in a file."""
        words = set(re.findall(r"\w+", self.results)) & set(paddle.__all__) - BUILTINS
        source = MODULE.format(
            names=", ".join([*words, "shape"]),
            layer=self.layer,
            inputs=", ".join("abcdef"[: len(self.inputs)]),
            results=self.results,
        )
        path = folder / f"{self.name}.py"
        path.write_text(source)
        spec = importlib.util.spec_from_file_location(self.name, path)
        assert spec and spec.loader
        module = sys.modules[self.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        paddle.seed(0)
        with paddle.utils.unique_name.guard():
            layer = module.Case()
        layer.eval()
        if "models." not in self.layer:
            for weight in layer.parameters():  # A fresh norm's ones and zeros would hide a mix-up.
                is_variance = weight.name.startswith("batch_norm") and weight.name.endswith("w_2")
                values = paddle.randint(1 if is_variance else -32, 32, weight.shape)
                weight.set_value(values.astype(weight.dtype) / 32)
        return layer


def read_cases(path: Path) -> list[Case]:
    cases = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if line.startswith("#") or not line:
            continue
        inputs, rest = line.split(" | ", 1)
        layer, results = rest.split(" | ", 1) if rest.startswith(("nn.", "paddle.vision.")) else ("None", rest)
        found = re.findall(r"(\w*)\[(.*?)\]", inputs)
        parsed = [Input(kind, dims.split(",") if dims else []) for kind, dims in found]
        cases.append(Case(f"{path.stem}_{number}", parsed, layer, results))
    return cases
