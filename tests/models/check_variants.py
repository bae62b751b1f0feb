"""Compares narrow variants of MiniLM, and Kokoro, with ONNX Runtime.

usage: check_variants.py WORK_FOLDER
"""

import logging
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import symprim

MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
# The ops of Kokoro after which a small difference grows large, each with its own tolerance.
CUTS = {
    "CumSum": 1e-4,  # It becomes an angle of thousands of radians.
    "STFT": 1e-3,  # Its phase may jump by 2 pi.
    "DynamicQuantizeLinear": 1e-3,  # An element may move by a whole step.
    "DynamicQuantizeLSTM": 5e-2,  # ONNX Runtime's also quantises its input and its state.
}


def run_onnxruntime(path, inputs):
    options = onnxruntime.SessionOptions()
    # Its optimiser would quantise the activations of MatMulNBits, and fuse in half precision.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def agrees(title, found, wanted, tolerance):
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), title
    error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
    print(f"{title:44} {'ok' if error <= tolerance else 'FAILED'}: off by {error:.1e} of its norm", flush=True)
    return error <= tolerance


def quantized(quantizer):
    quantizer.process()
    return quantizer.model.model


def in_half(model):
    model = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
    model.topological_sort()
    return model.model


def minilm_variants(folder):
    """Gives each file and its tolerance. Where activations are quantised, a last bit can move one a whole step."""
    yield Path(hf_hub_download(MINILM, "onnx/model_quantized.onnx")), 5e-2
    source, path = hf_hub_download(MINILM, "onnx/model.onnx"), folder / "model_uint8.onnx"
    quantize_dynamic(onnx.load(source), path, weight_type=QuantType.QUInt8)
    yield path, 5e-2
    for name, convert, tolerance in [
        ("fp16", in_half, 5e-3),
        ("q4", lambda model: quantized(MatMulNBitsQuantizer(model, block_size=32)), 1e-4),
        ("q4f16", lambda model: in_half(quantized(MatMulNBitsQuantizer(model, block_size=32))), 5e-3),
        ("bnb4", lambda model: quantized(MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 64)), 1e-4),
    ]:
        path = folder / f"model_{name}.onnx"
        onnx.save(convert(onnx.load(source)), path)
        yield path, tolerance


def check_minilm(folder):
    ids = np.random.default_rng(0).integers(1000, 30000, (2, 19))
    mask = (np.arange(19) < [[19], [11]]).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    for path, tolerance in minilm_variants(folder):
        (found,), (wanted,) = symprim.load(path).compile()(**inputs), run_onnxruntime(path, inputs)
        yield agrees(f"MiniLM {path.name}", found, wanted, tolerance)


def check_kokoro(folder, name):
    """Cuts the graph after each op of CUTS, and gives what follows ONNX Runtime's values."""
    inputs = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        "style": np.zeros((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    }
    model, path = onnx.load(hf_hub_download(KOKORO, f"onnx/{name}")), folder / "kokoro.onnx"
    graph = model.graph
    cuts = [node for node in graph.node if node.op_type in CUTS]
    given = [value for node in cuts for value in node.output if value]
    graph.output.extend(onnx.ValueInfoProto(name=value) for value in given)
    onnx.save(model, path)
    sound, *arrays = run_onnxruntime(path, inputs)
    wanted = dict(zip(given, arrays, strict=True))

    for value, array in wanted.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(value, dtype, array.shape))
    for node in cuts:
        node.output[:] = [value and f"own {value}" for value in node.output]
    del graph.output[1:]
    graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in cuts)
    onnx.save(model, path)
    found = symprim.load(path).compile().named(**inputs, **wanted)

    yield agrees(f"Kokoro {name}", found["waveform"], sound, 1e-4)
    for op, tolerance in CUTS.items():
        if values := [node.output[0] for node in cuts if node.op_type == op]:
            ours = np.concatenate([found[value].ravel() for value in values], dtype=np.float32)
            theirs = np.concatenate([wanted[value.removeprefix("own ")].ravel() for value in values], dtype=np.float32)
            yield agrees(f"  its {op}", ours, theirs, tolerance)


def run_the_guide():
    page = (Path(__file__).parents[2] / "docs/guides/models.md").read_text()
    (block,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(block, {})


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    work = Path(sys.argv[1])
    work.mkdir(parents=True, exist_ok=True)
    run_the_guide()
    outcomes = [
        *check_minilm(work),
        *check_kokoro(work, "model.onnx"),
        *check_kokoro(work, "model_quantized.onnx"),
    ]
    sys.exit(not all(outcomes))
