"""ONNX Runtime as a back end: symprim test --op all --against 'python onnxruntime_back_end.py'"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

SKIP = 77


def main(folder: Path, out: Path) -> int:
    if not (folder / "model.onnx").exists():
        print("there is no ONNX for this program")
        return SKIP
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    for value in session.get_inputs() + session.get_outputs():
        if value.type in ("tensor(bfloat16)", "tensor(int4)", "tensor(uint4)"):
            print(f"NumPy has no {value.type}")
            return SKIP
    inputs = {value.name: np.load(folder / f"input_{k}.npy") for k, value in enumerate(session.get_inputs())}
    for k, result in enumerate(session.run(None, inputs)):
        np.save(out / f"{k}.npy", result)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
