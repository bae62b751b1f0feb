"""Times symprim beside PyTorch eager, Inductor, XLA and ONNX Runtime, and prints Markdown."""

import argparse
import os
import re
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor

import engines
import numpy as np
from steps import FUSED, PRODUCTS, STEPS, Array

PEERS = ["eager", "inductor", "xla"]
ROWS = [4096, 256, 8]  # Inductor plans its threads for the first shape that it sees.
Pools = dict[str, ProcessPoolExecutor]


def random_arrays(name: str, rows: int) -> list[Array]:
    import symprim

    length = min(rows, 128)
    sizes = {"n": rows, "m": rows // 2 + 1, "d": 768, "b": max(rows // length // 4, 2), "t": length}
    header = str(symprim.load(engines.PROGRAMS / f"{name}.prim").grad()).partition("\n")[0]
    random, arrays = np.random.default_rng(0), []
    for dtype, dims in re.findall(r"(f32|i64)\[(.*?)\]", header):
        shape = eval(f"[{dims}]", dict(sizes))
        scale = 0.05 if name in PRODUCTS and "256" in dims and not re.search("[nb]", dims) else 1
        arrays.append(
            random.integers(0, 768, shape) if dtype == "i64" else np.asarray(random.normal(0, scale, shape), np.float32)
        )
    return arrays


def race(pools: Pools, name: str, arrays: list[Array]) -> tuple[dict[str, float], dict[str, float]]:
    """Each engine's time for a step and for its first call, once their results agree."""
    first = {e: pool.submit(engines.start, e, name, arrays).result() for e, pool in pools.items()}
    for engine, (_, results) in first.items():
        for found, wanted in zip(results, first["symprim"][1], strict=True):
            np.testing.assert_allclose(found, wanted, 0, 3e-4 * np.abs(wanted).max(), err_msg=f"{engine}: {name}")
    turns = [{e: pool.submit(engines.median_seconds).result() for e, pool in pools.items()} for _ in range(3)]
    return {e: statistics.median(turn[e] for turn in turns) for e in pools}, {e: first[e][0] for e in pools}


def race_steps() -> dict[tuple[str, int], float]:
    pools, ratios, cold = {engine: engines.new_process() for engine in ["symprim", *PEERS]}, {}, []
    print("| step | rows | symprim, µs | eager | Inductor | XLA | speed-up |\n" + "| --- " * 7 + "|")
    for name in STEPS:
        for rows in ROWS:
            times, first = race(pools, name, random_arrays(name, rows))
            ratios[name, rows] = min(times[peer] for peer in PEERS) / times["symprim"]
            cold += [first["inductor"] / first["symprim"]] * (rows == ROWS[0])
            print(
                f"| {name} | {rows} |",
                *(f"{t * 1e6:,.0f} |" for t in times.values()),
                f"{ratios[name, rows]:.2f}x |",
                flush=True,
            )
    for label, names in ("fused", FUSED), ("with matmul", PRODUCTS):
        means = (
            f"{statistics.geometric_mean(ratios[name, rows] for name in names):.2f}x at {rows} rows" for rows in ROWS
        )
        print(f"\nGeometric mean, {label}: {', '.join(means)}", end="")
    print(f"\nFirst call with an empty cache: {statistics.geometric_mean(cold):.0f}x faster than Inductor's")
    ours, jaxs = (pools[e].submit(engines.tracing_seconds, e).result() for e in ("symprim", "xla"))
    print(f"Tracing the block: {ours * 1e3:.2f} ms, {jaxs / ours:.0f}x faster than JAX's {jaxs * 1e3:.0f} ms")
    return ratios


def compare_memory() -> None:
    arrays = random_arrays("transformer_block", 4096)
    for engine in "symprim", "eager":
        peak = engines.new_process().submit(engines.peak_megabytes, engine, "transformer_block", arrays).result()
        print(f"Peak memory of the block's step, {engine}: {peak:.0f} MB")


def race_minilm(path: str) -> None:
    pools = {engine: engines.new_process() for engine in ("symprim", "onnxruntime")}
    for shape in (1, 16), (8, 128):
        tokens = np.random.default_rng(0).integers(1000, 9000, shape)
        times, first = race(pools, path, [tokens, np.ones_like(tokens), np.zeros_like(tokens)])
        ours, theirs = times.values()
        versus = f"{ours / theirs:.2f}x ONNX Runtime's {theirs * 1e3:.2f} ms"
        print(f"MiniLM {list(shape)}: {ours * 1e3:.2f} ms, {versus}; first call {first['symprim']:.2f} s")


def draw(ratios: dict[tuple[str, int], float], path: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for rows, marker in zip(ROWS, "osD", strict=True):
        axes.plot([ratios[name, rows] for name in STEPS], list(STEPS), marker, label=f"{rows} rows")
    axes.axvline(1, color="gray")
    axes.set(xscale="log", xlabel="speed-up over the fastest of eager, Inductor and XLA")
    axes.set_xticks([1, 2, 4, 8, 16], ["1x", "2x", "4x", "8x", "16x"])
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", default="build/speed.png")
    parser.add_argument("--minilm", help="the model's file, which is fetched by default")
    options = parser.parse_args()
    if not options.minilm:
        from huggingface_hub import hf_hub_download

        options.minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    with tempfile.TemporaryDirectory() as caches:
        os.environ.update(SYMPRIM_CACHE_DIR=f"{caches}/symprim", TORCHINDUCTOR_CACHE_DIR=f"{caches}/inductor")
        compare_memory()
        engines.keep_freed_memory()
        race_minilm(options.minilm)
        ratios = race_steps()
    draw(ratios, options.chart)


if __name__ == "__main__":
    main()
