"""Each way to run a training step. An engine lives in its own process, so that thread pools never meet."""

import functools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from steps import PROGRAMS, STEPS, Array, jax_library, torch_library

THREADS = 2
Step = Callable[[], Sequence[Array]]
Binder = Callable[[list[Array]], Step]  # The last array is the result's gradient.


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def keep_freed_memory() -> None:
    """In the processes that start after this, so that no engine is timed on page faults."""
    os.environ.update(
        MALLOC_MMAP_THRESHOLD_=str(1 << 32),
        MALLOC_TRIM_THRESHOLD_=str(1 << 32),
        MALLOC_TOP_PAD_=str(1 << 28),
        MALLOC_ARENA_MAX="1",
    )


def for_symprim(name: str) -> Binder:
    import symprim

    is_model = name.endswith(".onnx")
    function = symprim.load(name) if is_model else symprim.load(PROGRAMS / f"{name}.prim").grad()
    program = function.compile(THREADS)
    return lambda arrays: functools.partial(program, *arrays)


def for_torch(name: str, wrap: Callable[..., Any] = lambda forward: forward) -> Binder:
    import torch

    torch.set_num_threads(THREADS)
    forward = wrap(functools.partial(STEPS[name], torch_library()))

    def bind(arrays: list[Array]) -> Step:
        *inputs, dy = map(torch.tensor, arrays)
        leaves = [x.requires_grad_() for x in inputs if x.is_floating_point()]

        def step() -> list[Array]:
            y = forward(*inputs)
            # A view of dy is no result of its own.
            shared = dy.untyped_storage().data_ptr()
            gradients = torch.autograd.grad(y, leaves, dy)
            return [
                y.detach(),
                *(g.clone() if g.untyped_storage().data_ptr() == shared else g for g in gradients),
            ]

        return step

    return bind


def for_inductor(name: str) -> Binder:
    import torch

    torch.compiler.reset()
    return for_torch(name, functools.partial(torch.compile, dynamic=True))


def jax_step(name: str) -> Callable[..., list[Array]]:
    import jax

    def step(*arrays: Array) -> list[Array]:
        y, backward = jax.vjp(functools.partial(STEPS[name], jax_library()), *arrays[:-1])
        return [y, *(g for g in backward(arrays[-1]) if g.dtype == np.float32)]

    return step


def for_xla(name: str) -> Binder:
    import jax

    compiled = jax.jit(jax_step(name))
    return lambda arrays: functools.partial(
        lambda *placed: jax.block_until_ready(compiled(*placed)), *jax.device_put(arrays)
    )


def for_onnxruntime(path: str) -> Binder:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    session = onnxruntime.InferenceSession(path, options)
    names = [x.name for x in session.get_inputs()]
    return lambda arrays: functools.partial(session.run, None, dict(zip(names, arrays, strict=True)))


def for_openvino(path: str) -> Binder:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.compile_model(path, "CPU", settings).create_infer_request()
    return lambda arrays: lambda: request.infer(arrays, share_inputs=True).to_tuple()


ENGINES: dict[str, Callable[[str], Binder]] = {
    "symprim": for_symprim,
    "eager": for_torch,
    "inductor": for_inductor,
    "xla": for_xla,
    "onnxruntime": for_onnxruntime,
    "openvino": for_openvino,
}
binders: dict[str, Binder] = {}
current: list[Step] = []


def start(engine: str, name: str, arrays: list[Array]) -> tuple[float, list[Array]]:
    """Makes this the step to time, and gives the first call's seconds and results."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # So OpenVINO reports nothing.
    __import__({"eager": "torch", "inductor": "torch", "xla": "jax"}.get(engine, engine))
    began = time.perf_counter()
    if name not in binders:
        binders[name] = ENGINES[engine](name)
    current[:] = [binders[name](arrays)]
    results = current[0]()
    return time.perf_counter() - began, [np.asarray(y) for y in results]


def median_seconds(work: Callable[[], object] | None = None, duration: float = 0.15) -> float:
    time.sleep(duration / 3)  # The last engine's threads may still be spinning.
    marks = [time.perf_counter()]
    while len(marks) < 4 or marks[-1] - marks[0] < duration:
        (work or current[0])()
        marks.append(time.perf_counter())
    return float(statistics.median(np.diff(marks)))


def tracing_seconds(engine: str) -> float:
    """To differentiate and decompose the transformer block with symbolic shapes."""
    if engine == "symprim":
        import symprim

        block = symprim.load(PROGRAMS / "transformer_block.prim")
        return median_seconds(lambda: block.grad().decompose(symbolic=True))
    import jax

    tokens = jax.export.symbolic_shape("b, t, 256")
    shapes = [tokens, (256, 768), (256, 256), (256, 1024), (1024, 256), (256,), (256,), tokens]
    types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    return median_seconds(lambda: jax.make_jaxpr(jax_step("transformer_block"))(*types))


def interpreter_start_seconds() -> float:
    import symprim

    text = (PROGRAMS / "transformer_block.prim").read_text()
    return median_seconds(lambda: symprim.parse(text).grad().compile(THREADS, backend="interpreter"))


def status_megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def peak_megabytes(engine: str, name: str, arrays: list[Array]) -> float:
    """How far one step raises the resident memory of a process that has only compiled it."""
    step = ENGINES[engine](name)(arrays)
    Path("/proc/self/clear_refs").write_text("5")
    before = status_megabytes("VmRSS")
    step()
    return status_megabytes("VmHWM") - before
