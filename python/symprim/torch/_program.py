"""A compiled function that takes and gives PyTorch's tensors, and runs on PyTorch's threads."""

from __future__ import annotations

import array
import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import Error, Function, _core
from ._layout import inverse

Maker = Callable[[tuple[int, ...]], torch.Tensor]


@functools.cache
def _openmp() -> int:
    """The function that starts PyTorch's team of threads, or 0 if it was built without OpenMP.

    Threads of symprim's own would compete with that team, which spins for a while after each op.
    """
    start = (
        getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if torch.backends.openmp.is_available() else None
    )
    return (ctypes.cast(start, ctypes.c_void_p).value or 0) if start else 0


def maker(dtype: torch.dtype, order: Sequence[int] = ()) -> Maker:
    """Of a result whose axes lie in that order. It is given the sizes in that order too."""
    cpu = torch.device("cpu")
    if list(order) == sorted(order):
        return functools.partial(torch.empty, dtype=dtype, device=cpu)
    places = inverse(order)
    return lambda sizes: torch.empty_permuted([sizes[i] for i in places], order, dtype=dtype, device=cpu)


def span(x: torch.Tensor, axes: list[int], ends_with_unit: bool) -> tuple[Any, ...]:
    """For a tensor with gaps: its memory from its first element to its last, and the strides of those axes."""
    if not all(map(x.stride, axes)) or (ends_with_unit and x.stride(axes[-1]) != 1):
        x = x.clone(memory_format=torch.contiguous_format)  # It does not lie as it did when it was traced.
    length = 1 + sum((x.size(axis) - 1) * x.stride(axis) for axis in axes)
    return x.as_strided((length if x.numel() else 0,), (1,)), *map(x.stride, axes)


def scalar(number: float, dtype: torch.dtype) -> torch.Tensor:
    return torch.scalar_tensor(number, dtype=dtype, device="cpu")


def with_strides(x: torch.Tensor, numbers: list[int], is_view: bool) -> torch.Tensor:
    """x with these strides, and then this offset."""
    *strides, offset = numbers
    if is_view:
        return x.as_strided(x.shape, strides)
    length = offset + 1 + sum(max(size - 1, 0) * stride for size, stride in zip(x.shape, strides, strict=True))
    result = x.new_empty(length).as_strided(x.shape, strides, offset)
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    result[distinct].copy_(x[distinct])
    return result


def new_seed() -> torch.Tensor:
    return torch.randint(1 << 62, (), device="cpu")


def compile_program(function: Function, dtypes: Sequence[Any], makers: Sequence[Maker | int]) -> Callable[..., Any]:
    """An input whose dtype is None is a size n, for a parameter of shape [n, 0].

    A result whose maker is a number is written into that input.
    """
    pairs = [(maker, result) for result, maker in enumerate(makers) if isinstance(maker, int)]
    donations = array.array("i", itertools.chain(*pairs)).tobytes()
    for_threads = functools.cache(
        lambda threads: _core.compile_for_torch(function._handle, threads, _openmp(), donations)
    )
    for_threads(torch.get_num_threads())
    description = tuple(dtypes), tuple(makers)

    def program(*inputs: Any) -> tuple[Any, ...]:
        try:
            return _core.run_on_torch(for_threads(torch.get_num_threads()), inputs, *description)
        except Error as error:
            raise RuntimeError(f"symprim: {error}") from None

    return program
