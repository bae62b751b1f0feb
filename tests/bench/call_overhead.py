"""The cost of calling a tiny program from Python, beside numpy.add on the same arrays."""

import statistics
import timeit

import numpy as np

import symprim

run = symprim.parse("func f(%x: f32[n], %y: f32[n]) {\n %z = add(%x, %y)\n return %z\n}").compile()
x, y = np.ones((2, 8), np.float32)
turns = [
    [timeit.timeit("f(x, y)", number=50_000, globals={"f": f, "x": x, "y": y}) / 50_000 for f in (run, np.add)]
    for _ in range(9)
]
ours, numpys = (statistics.median(times) for times in zip(*turns, strict=True))
print(f"a call from Python: {ours * 1e9:.0f} ns, {ours / numpys:.2f}x numpy.add's {numpys * 1e9:.0f} ns")
