"""Times single ops and their gradients beside PyTorch eager, and prints Markdown."""

import re
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from engines import THREADS, keep_freed_memory, median_seconds, new_process
from torch.nn import functional

import symprim

SIZES = {"n": 1024, "d": 768, "m": 1, "k": 256, "b": 8, "c": 64, "h": 56, "w": 56}
ROWS, IMAGE = "%x: f32[n, d]", "%x: f32[b, c, h, w]"
# A label, the parameters, the statement that gives %y, and the same in PyTorch.
CASES: list[tuple[str, str, str, Callable[..., Any]]] = [
    ("`batch_norm`", f"{IMAGE}, %g: f32[c]", "%y = batch_norm(%x, %g, %g)",
     lambda x, g: functional.batch_norm(x, None, None, g, g, True)),
    ("`max_pool`, 2 by 2", IMAGE, "%y = max_pool(%x, kernel=2, stride=2)", lambda x: functional.max_pool2d(x, 2)),
    ("`conv`, 3 by 3", f"{IMAGE}, %f: f32[c, c, 3, 3]", "%y = conv(%x, %f)", functional.conv2d),
    ("`conv`, 3 by 3, depthwise", f"{IMAGE}, %f: f32[c, 1, 3, 3]", "%y = conv(%x, %f, groups=c)",
     lambda x, f: functional.conv2d(x, f, groups=len(f))),
    ("`embedding`", "%i: i64[n], %x: f32[n, d]", "%y = embedding(%i, %x)", functional.embedding),
    ("`take_along_axis`", f"{ROWS}, %i: i64[n, k]", "%y = take_along_axis(%x, %i, axis=1)",
     lambda x, i: x.gather(1, i)),
    ("`mul`, broadcast at run time", f"{ROWS}, %v: f32[m, d]", "%y = mul(%x, %v)", torch.mul),
    ("`transpose`", ROWS, "%y = transpose(%x, perm=[1, 0])", lambda x: x.t().contiguous()),
    ("`cumsum`", ROWS, "%y = cumsum(%x, axis=1)", lambda x: x.cumsum(1)),
    ("`prod`", ROWS, "%y = prod(%x, axis=1)", lambda x: x.prod(1)),
    ("`sort`", ROWS, "%y = sort(%x)", lambda x: x.sort(stable=True)[0]),
    ("`topk`, k = 5", ROWS, "%y, _ = topk(%x, k=5)", lambda x: x.topk(5)[0]),
    ("`sin`", ROWS, "%y = sin(%x)", torch.sin),
    ("`atan`", ROWS, "%y = atan(%x)", torch.atan),
    ("`softmax` in `f16`", "%x: f16[n, d]", "%y = softmax(%x)", lambda x: x.softmax(1)),
    ("`softmax` in `f64`", "%x: f64[n, d]", "%y = softmax(%x)", lambda x: x.softmax(1)),
]  # fmt: skip


def random_inputs(parameters: str) -> list[Any]:
    """Floats lie near 1, so that a long product stays in range. They differ, so that order has no ties."""
    random, arrays = np.random.default_rng(0), []
    for kind, bits, dims in re.findall(r"([fi])(\d+)\[(.*?)\]", parameters):
        shape = [SIZES.get(dim) or int(dim) for dim in dims.split(", ")]
        if kind == "i":
            arrays.append(random.integers(0, SIZES["d"], shape))
        else:
            count = int(np.prod(shape))
            arrays.append((0.8 + 0.4 * random.permutation(count) / count).reshape(shape).astype(f"float{bits}"))
    return arrays


def speed_up(ours: Callable[[], Any], theirs: Callable[[], Any]) -> float:
    for found, wanted in zip(ours(), theirs(), strict=True):
        wanted = wanted.detach().numpy()
        np.testing.assert_allclose(found, wanted, 0, (2e-2 if found.itemsize == 2 else 1e-3) * np.abs(wanted).max())
    return statistics.median(median_seconds(theirs) / median_seconds(ours) for _ in range(5))


def race(parameters: str, statement: str, in_torch: Callable[..., Any]) -> tuple[float, float]:
    function = symprim.parse(f"func f({parameters}) {{\n{statement}\nreturn %y\n}}")
    forward, step = function.compile(THREADS), function.grad().compile(THREADS)
    arrays = random_inputs(parameters)
    tensors = [torch.tensor(array) for array in arrays]
    alone = speed_up(lambda: forward(*arrays), lambda: [in_torch(*tensors)])
    (y,) = forward(*arrays)
    dy = np.random.default_rng(1).standard_normal(y.shape).astype(y.dtype)
    leaves = [x.requires_grad_() for x in tensors if x.is_floating_point()]

    def torch_step() -> list[Any]:
        y = in_torch(*tensors)
        return [y, *(g.contiguous() for g in torch.autograd.grad(y, leaves, torch.from_numpy(dy)))]

    return alone, speed_up(lambda: step(*arrays, dy), torch_step)


def race_all() -> None:
    torch.set_num_threads(THREADS)
    print("| op | alone | with its gradient |\n| --- | --- | --- |")
    for label, *case in CASES:
        print(f"| {label} |", *(f"{ratio:.2f}x |" for ratio in race(*case)), flush=True)


if __name__ == "__main__":
    keep_freed_memory()
    new_process().submit(race_all).result()
