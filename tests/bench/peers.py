"""Times training steps beside PyTorch eager, Inductor and XLA, and prints Markdown."""

import argparse
import os
import statistics
import tempfile

import engines
import steps
from racing import print_header, print_row, race, speed_up, start_pools
from steps import FUSED, PRODUCTS, Array

STEPS = [*FUSED, *PRODUCTS]
ROWS = [4096, 256, 8]  # Inductor plans its threads for the first shape that it sees.


def random_arrays(name: str, rows: int) -> list[Array]:
    length = min(rows, 128)
    sizes = {"n": rows, "m": rows // 2 + 1, "d": 768, "b": max(rows // length // 4, 2), "t": length}
    return steps.random_arrays(name, sizes)


def race_steps() -> dict[tuple[str, int], float]:
    pools, ratios, first_calls = start_pools("eager", "inductor", "xla"), {}, {}
    print_header("step", "rows", "symprim, µs", "eager", "Inductor", "XLA", "speed-up")
    for name in STEPS:
        for rows in ROWS:
            times, first = race(pools, name, random_arrays(name, rows))
            ratios[name, rows] = speed_up(times)
            first_calls[name] = first_calls.get(name, first)
            print_row([name, rows], times, 1e-6, 0)
    for label, names in ("fused", FUSED), ("with matmul", PRODUCTS):
        means = (
            f"{statistics.geometric_mean(ratios[name, rows] for name in names):.2f}x at {rows} rows" for rows in ROWS
        )
        print(f"\nGeometric mean, {label}: {', '.join(means)}", end="")
    cold = statistics.geometric_mean(first["inductor"] / first["symprim"] for first in first_calls.values())
    print(f"\nFirst call with an empty cache: {cold:.0f}x faster than Inductor's")
    ours, jaxs = (pools[e].submit(engines.tracing_seconds, e).result() for e in ("symprim", "xla"))
    print(f"Tracing the block: {ours * 1e3:.2f} ms, {jaxs / ours:.0f}x faster than JAX's {jaxs * 1e3:.0f} ms")
    ours = pools["symprim"].submit(engines.interpreter_start_seconds).result()
    xlas = first_calls["transformer_block"]["xla"]
    print(f"The block, from text to ready in the interpreter: {ours * 1e3:.1f} ms, {xlas / ours:.0f}x sooner than XLA")
    return ratios


def compare_memory() -> None:
    arrays = random_arrays("transformer_block", 4096)
    for engine in "symprim", "eager":
        peak = engines.new_process().submit(engines.peak_megabytes, engine, "transformer_block", arrays).result()
        print(f"Peak memory of the block's step, {engine}: {peak:.0f} MB")


def draw(ratios: dict[tuple[str, int], float], path: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for rows, marker in zip(ROWS, "osD", strict=True):
        axes.plot([ratios[name, rows] for name in STEPS], STEPS, marker, label=f"{rows} rows")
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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as caches:
        os.environ.update(SYMPRIM_CACHE_DIR=f"{caches}/symprim", TORCHINDUCTOR_CACHE_DIR=f"{caches}/inductor")
        compare_memory()
        engines.keep_freed_memory()
        ratios = race_steps()
    draw(ratios, options.chart)


if __name__ == "__main__":
    main()
