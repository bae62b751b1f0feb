"""Times every op, alone and with its gradient, beside PyTorch eager. Prints Markdown, the worst first."""

import argparse
import inspect
import os
import re
import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from engines import THREADS, keep_freed_memory, median_seconds, new_process
from op_table import CALLS, NOT_TIMED, OPERANDS, RANDOM, SIZES, Peer

import symprim

TYPES = {"f32": np.float32, "i32": np.int32, "i64": np.int64, "i8": np.int8, "u8": np.uint8, "bool": np.bool_}
Ratios = dict[str, list[float]]  # Alone, and then with the gradient if there is one.


def random_operand(name: str) -> Any:
    """Floats all differ, so that order has no ties. Indices that just fill their range ascend."""
    text, low, high = OPERANDS[name]
    dtype, dims = text.rstrip("]").split("[")
    shape = eval(f"[{dims}]", dict(SIZES))
    count, random = int(np.prod(shape)), np.random.default_rng(list(name.encode()))
    if dtype == "f32":
        values = low + (high - low) * (random.permutation(count) + random.random()) / count
    else:
        values = np.arange(count) if count == high - low else random.integers(int(low), int(high), count)
    return values.reshape(shape).astype(TYPES[dtype])


def op_of(call: str) -> str:
    return call.partition("(")[0].split()[-1]


def function_of(call: str, names: list[str]) -> symprim.Function:
    results = re.match(r"[a-z, ]+ = ", call)
    statement = f"%y{', _' * results[0].count(',')} = {call[results.end() :]}" if results else f"%y = {call}"
    parameters = ", ".join(f"%{name}: {OPERANDS[name][0]}" for name in names)
    # A size such as n // 2 does not give n, so an empty input carries each symbol.
    carriers = "".join(f", %size_{symbol}: bool[0, {symbol}]" for symbol in SIZES)
    return symprim.parse(f"func f({parameters}{carriers}) {{\n{statement}\nreturn %y\n}}")


def owned(y: Any, inputs: list[Any]) -> Any:
    """Both sides must give dense results in memory of their own."""
    is_view = any(y.untyped_storage().data_ptr() == x.untyped_storage().data_ptr() for x in inputs)
    return y.clone(memory_format=torch.contiguous_format) if is_view else y.contiguous()


def speed_up(call: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> float:
    for found, tensor in zip(ours(), theirs(), strict=True):
        wanted = tensor.detach().numpy()
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), f"{call}: {found.dtype}{found.shape}"
        if call not in RANDOM:
            bound = 1e-3 * np.abs(wanted.astype(float)).max()
            np.testing.assert_allclose(found.astype(float), wanted.astype(float), 0, bound, err_msg=call)
    return statistics.median(median_seconds(theirs, 0.02) / median_seconds(ours, 0.02) for _ in range(3))


def race(call: str, peer: Peer) -> list[float]:
    names = list(inspect.signature(peer).parameters)
    arrays, sizes = [random_operand(name) for name in names], [np.zeros([0, size], bool) for size in SIZES.values()]
    tensors, function = [torch.tensor(array) for array in arrays], function_of(call, names)
    forward = function.compile(THREADS)
    ratios = [speed_up(call, lambda: forward(*arrays, *sizes), lambda: [owned(peer(*tensors), tensors)])]
    leaves = {name: x.requires_grad_() for name, x in zip(names, tensors, strict=True) if x.is_floating_point()}
    y = peer(*tensors)
    if not y.requires_grad or call in RANDOM and op_of(call) != "dropout":
        return ratios
    dy = torch.randn(y.shape, dtype=y.dtype)
    reached = torch.autograd.grad(y, list(leaves.values()), dy, allow_unused=True)
    leaves = {name: x for (name, x), gradient in zip(leaves.items(), reached, strict=True) if gradient is not None}
    step, seed = function.grad(list(leaves)).compile(THREADS), dy.numpy()

    def torch_step() -> list[Any]:
        y = peer(*tensors)
        return [owned(result, [*tensors, dy]) for result in (y, *torch.autograd.grad(y, list(leaves.values()), dy))]

    return [*ratios, speed_up(call, lambda: step(*arrays, *sizes, seed), torch_step)]


def race_all(pattern: str) -> Ratios:
    torch.set_num_threads(THREADS)
    missing = set(dir(symprim.ops)) - {op_of(call) for call in CALLS} - set(NOT_TIMED)
    assert not missing, f"op_table.py lacks {sorted(missing)}"
    ratios = {}
    for call, peer in CALLS.items():
        if re.search(pattern, op_of(call)):
            ratios[op_of(call)] = race(call, peer)
            print(op_of(call), *(f"{ratio:.2f}x" for ratio in ratios[op_of(call)]), file=sys.stderr)
    return ratios


def columns_of(ratios: Ratios) -> dict[str, list[float]]:
    titles = ["alone", "with its gradient"]
    return {title: sorted(r[i] for r in ratios.values() if len(r) > i) for i, title in enumerate(titles)}


def draw(ratios: Ratios, path: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
    for title, column in columns_of(ratios).items():
        axes.plot(np.linspace(0, 100, len(column)), column, ".", label=f"{title} ({len(column)} ops)")
    axes.axhline(1, color="gray")
    axes.set(yscale="log", xlabel="share of the ops, slowest first (%)", ylabel="speed-up over PyTorch eager")
    axes.set_yticks([0.25, 0.5, 1, 2, 4, 8, 16, 32], ["0.25x", "0.5x", "1x", "2x", "4x", "8x", "16x", "32x"])
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="take the ops whose names match")
    parser.add_argument("--chart", default="build/ops.png")
    options = parser.parse_args()
    keep_freed_memory()
    # Both run in one process, so PyTorch's threads must stop spinning before symprim's turn.
    os.environ.update(KMP_BLOCKTIME="2", GOMP_SPINCOUNT="100000")
    ratios = new_process().submit(race_all, options.pattern).result()
    print("| op | alone | with its gradient |\n| --- | --- | --- |")
    for op, row in sorted(ratios.items(), key=lambda entry: min(entry[1])):
        print(f"| `{op}` |", *(f"{ratio:.2f}x |" for ratio in row), *["|"] * (2 - len(row)))
    for title, column in columns_of(ratios).items():
        if column:
            print(f"\nGeometric mean, {title}: {statistics.geometric_mean(column):.2f}x of {len(column)} ops")
    draw(ratios, options.chart)


if __name__ == "__main__":
    main()
