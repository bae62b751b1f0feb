"""IREE as a back end: symprim test model.prim --against 'python iree_back_end.py'"""

import sys
from pathlib import Path

import iree.compiler
import iree.runtime
import numpy as np

SKIP = 77
FLAGS = ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]


def main(folder: Path, out: Path) -> int:
    compiled = folder / "model.vmfb"  # The trials of one form share a folder, and so one compile.
    if not compiled.exists():
        text = (folder / "model.mlir").read_text()
        try:
            code = iree.compiler.compile_str(
                text, input_type="stablehlo", target_backends=["llvm-cpu"], extra_args=FLAGS
            )
        except iree.compiler.CompilerToolError as error:
            print(next((line for line in str(error).splitlines() if "error: " in line), "IREE's compiler crashed"))
            return SKIP
        compiled.write_bytes(code)
    module = iree.runtime.load_vm_flatbuffer(compiled.read_bytes(), driver="local-sync")
    results = module.main(*(np.load(folder / f"input_{k}.npy") for k in range(len(list(folder.glob("input_*.npy"))))))
    for k, result in enumerate(results if isinstance(results, tuple) else [results]):
        np.save(out / f"{k}.npy", result.to_host())
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
