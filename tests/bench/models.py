"""Times real models beside ONNX Runtime and OpenVINO, and prints Markdown."""

import argparse
import os
import re
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import engines
import model_exports
import numpy as np
from huggingface_hub import hf_hub_download
from racing import print_header, print_row, race, speed_up, start_pools
from steps import Array

RANDOM = np.random.default_rng(0)


@dataclass
class Model:
    source: tuple[str, str] | Callable[[Path], None]  # A published file, or what exports one.
    inputs: Callable[..., list[Array]]
    shapes: list[list[int]]
    tolerance: float = 1e-3


def floats(*shape: int) -> list[Array]:
    return [RANDOM.standard_normal(shape, np.float32)]


def sentences(*shape: int) -> list[Array]:
    return [RANDOM.integers(1000, 9000, shape), np.ones(shape, np.int64), np.zeros(shape, np.int64)]


def tokens_and_cache(new: int, past: int) -> list[Array]:
    return [RANDOM.integers(1000, 9000, (1, new)), *(floats(1, 12, past, 64)[0] for _ in range(12))]


def phonemes(count: int) -> list[Array]:
    without_noise = np.float32([0, 1, 0])
    return [RANDOM.integers(1, 100, (1, count)), np.int64([count]), without_noise]


MINILM, IMAGES = "Xenova/all-MiniLM-L6-v2", [[1, 3, 224, 224], [8, 3, 128, 128]]
MODELS = {
    "MiniLM": Model((MINILM, "onnx/model.onnx"), sentences, [[1, 24], [4, 256]]),
    "MiniLM, int8": Model((MINILM, "onnx/model_quantized.onnx"), sentences, [[1, 24], [4, 256]], 0.2),
    "Whisper tiny's encoder": Model(("Xenova/whisper-tiny", "onnx/encoder_model.onnx"), floats, [[1, 80, 3000]]),
    "DistilGPT2": Model(model_exports.distilgpt2, tokens_and_cache, [[64, 1], [1, 256]]),
    "ResNet-18": Model(model_exports.resnet18, floats, IMAGES),
    "MobileNetV1": Model(model_exports.mobilenet, floats, IMAGES),
    "Piper": Model(("rhasspy/piper-voices", "en/en_US/john/medium/en_US-john-medium.onnx"), phonemes, [[60]]),
    "GRU": Model(model_exports.gru, floats, [[200, 1, 80], [200, 8, 80]]),
}


def find_file(model: Model, folder: Path) -> str:
    if isinstance(model.source, tuple):
        return hf_hub_download(*model.source)
    path = folder / f"{model.source.__name__}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        engines.new_process().submit(model.source, path).result()
    return str(path)


def race_model(name: str, path: str) -> tuple[list[float], str]:
    """The speed-up at each shape, and a row on the start and the memory."""
    model, pools, ratios, starts = MODELS[name], start_pools("onnxruntime", "openvino"), [], []
    for shape in model.shapes:
        times, first = race(pools, path, model.inputs(*shape), model.tolerance)
        ratios.append(speed_up(times))
        starts.append(first)
        print_row([name, shape], times, 1e-3, 2)
    peaks = [pool.submit(engines.status_megabytes, "VmHWM").result() for pool in pools.values()]
    for pool in pools.values():
        pool.shutdown()
    seconds, megabytes = (f"{s:.1f}" for s in starts[0].values()), (f"{peak:.0f}" for peak in peaks)
    return ratios, f"| {name} | {' / '.join(seconds)} | {' / '.join(megabytes)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="take the models whose names match")
    parser.add_argument("--folder", type=Path, default=Path("build/bench-models"), help="for exported models")
    options = parser.parse_args()
    files = {name: find_file(m, options.folder) for name, m in MODELS.items() if re.search(options.pattern, name)}
    print_header("model", "input", "symprim, ms", "ONNX Runtime", "OpenVINO", "speed-up")
    with tempfile.TemporaryDirectory() as os.environ["SYMPRIM_CACHE_DIR"]:
        outcomes = [race_model(name, path) for name, path in files.items()]
    print(f"\nGeometric mean: {statistics.geometric_mean(r for ratios, _ in outcomes for r in ratios):.2f}x\n")
    print_header("symprim / ONNX Runtime / OpenVINO", "load, cold compile and first call, s", "peak memory, MB")
    print(*(row for _, row in outcomes), sep="\n")


if __name__ == "__main__":
    main()
