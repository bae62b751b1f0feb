"""XLA as a back end, by way of JAX: symprim test --op all --against 'python xla_back_end.py'"""

import sys
from pathlib import Path

import jax
import jax.extend
import numpy as np
from jax._src.compiler import get_compile_options
from jax._src.interpreters.mlir import make_ir_context, refine_polymorphic_shapes
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

SKIP = 77
# .npy holds these types as wider ones.
HELD_AS = {"bfloat16": "float32", "int4": "int8", "uint4": "uint8"}
NARROW = {"bf16": jax.numpy.bfloat16, "i4": jax.numpy.int4, "ui4": jax.numpy.uint4}

jax.config.update("jax_enable_x64", True)
stablehlo.register_stablehlo_passes()


def run(text: str, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """Gives @main the inputs' shapes, lets refinement make the rest static, and compiles that."""
    with make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        elements = [kind.element_type for kind in ir.SymbolTable(module.operation)["main"].type.inputs]
        types = ",".join(str(ir.RankedTensorType.get(x.shape, kind)) for x, kind in zip(inputs, elements, strict=True))
        if types:
            pipeline = f"builtin.module(stablehlo-refine-arguments{{types='{types}'}})"
            passmanager.PassManager.parse(pipeline).run(module.operation)
        inputs = [x.astype(NARROW.get(str(kind), x.dtype)) for x, kind in zip(inputs, elements, strict=True)]
        backend = jax.extend.backend.get_backend("cpu")
        options = get_compile_options(1, 1)  # With XLA's own defaults, maximum and minimum drop a NaN.
        program = backend.compile_and_load(str(refine_polymorphic_shapes(module)), backend.devices()[:1], options)
    results = [np.asarray(y) for y in program.execute([jax.device_put(x) for x in inputs])]
    return [y.astype(HELD_AS.get(y.dtype.name, y.dtype)) for y in results]


def main(folder: Path, out: Path) -> int:
    text = (folder / "model.mlir").read_text()
    if "symprim.sizes_from_data" in text:
        print("XLA needs every size to follow from the inputs' shapes")
        return SKIP
    inputs = [np.load(folder / f"input_{k}.npy") for k in range(len(list(folder.glob("input_*.npy"))))]
    for k, result in enumerate(run(text, inputs)):
        np.save(out / f"{k}.npy", result)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
