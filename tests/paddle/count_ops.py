#!/usr/bin/env python3
"""Counts the ops in a program's decomposed gradient, by symprim and by Paddle: `count_ops.py SYMPRIM`."""

import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import paddle
from cases import Case, Input
from compare import save
from paddle.autograd.ir_backward import grad
from paddle.decomposition import decomp

ROWS, TOKENS = Input("", ["n", "8"]), Input("", ["n", "m", "8"])
CASES = [
    Case(
        "concat",
        [Input("", ["2", "3"]), Input("", ["n", "3"]), Input("", ["m", "3"])],
        "None",
        "concat([a, b, c]).tanh()",
    ),
    Case("broadcast", [ROWS, ROWS], "None", "a * b + a"),
    Case("softmax", [TOKENS], "None", "F.softmax(a)"),
    Case("layer_norm", [TOKENS], "nn.LayerNorm(8)", "L(a)"),
    Case("group_norm", [Input("", ["n", "4", "m"])], "nn.GroupNorm(2, 4)", "L(a)"),
    Case("encoder_layer", [TOKENS], "nn.TransformerEncoderLayer(8, 2, 16, activation='gelu')", "L(a)"),
]
CONSTANTS = {"pd_op.full", "pd_op.full_int_array"}


def count_in_paddle(stem: Path) -> tuple[int, int]:
    """All ops but inputs and weights, and those that are no constant or list either."""
    with paddle.pir_utils.IrGuard():
        program, _, [y] = paddle.static.load_inference_model(str(stem), paddle.static.Executor())
        inputs = [op.result(0) for op in program.global_block().ops if op.name() == "pd_op.data"]
        paddle.base.core._set_prim_all_enabled(True)
        with paddle.static.program_guard(program):
            [y] = decomp.decompose(program, [y])
            grad([y], inputs, [paddle.static.data("dy", y.shape)])
        paddle.base.core._set_prim_all_enabled(False)
        names = [op.name() for op in program.global_block().ops]
    names = [name for name in names if name not in ("pd_op.data", "pd_op.fetch", "builtin.parameter")]
    return len(names), sum(name.startswith("pd_op.") and name not in CONSTANTS for name in names)


def count_in_symprim(symprim: str, stem: Path) -> tuple[int, int]:
    """Its ops and its checks."""
    subprocess.run([symprim, "grad", f"{stem}.json", "-o", f"{stem}.prim"], check=True)
    dump = subprocess.check_output([symprim, "decompose", f"{stem}.prim"], text=True)
    return len(re.findall(r"^  %.* = ", dump, re.M)), len(re.findall(r"^  check ", dump, re.M))


def main() -> None:
    warnings.simplefilter("ignore")
    paddle.set_flags({"FLAGS_prim_enable_dynamic": True})
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            stem = Path(folder) / "model"
            inputs = [spec.sample({"n": 2, "m": 3}, np.random.default_rng(0)) for spec in case.inputs]
            save(case, case.make_layer(stem.parent), inputs, stem, dynamic=True)
            print(
                "|",
                " | ".join(map(str, [case.name, *count_in_symprim(sys.argv[1], stem), *count_in_paddle(stem)])),
                "|",
            )


if __name__ == "__main__":
    main()
