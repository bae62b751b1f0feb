"""How a traced tensor lies in memory. Looking at it adds no guard to PyTorch's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

# Stands for each symbol of a tensor whose sizes come from data, and so have no example.
_TYPICAL_SIZE = 1009


class Layout(NamedTuple):
    order: list[int]
    """The axes, from the outermost in memory to the innermost."""
    repeated: list[int]
    """The axes that a stride of 0 broadcasts."""
    is_dense: bool
    """Apart from those, the elements neither overlap nor leave gaps."""
    is_fresh: bool
    """A new tensor in that order has just these strides, on axes of size 1 too, and this offset."""
    strides: list[int]
    numel: int
    """It and the strides are those of the example that was traced."""

    @property
    def is_permuted(self) -> bool:
        return self.order != sorted(self.order)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _examples(numbers: Sequence[int | torch.SymInt]) -> list[int]:
    hints = [number.node.hint if isinstance(number, torch.SymInt) else number for number in numbers]
    if None not in hints:
        return [int(hint) for hint in hints]
    expressions = [number.node.expr if isinstance(number, torch.SymInt) else number for number in numbers]
    typical = {symbol: _TYPICAL_SIZE for each in expressions for symbol in getattr(each, "free_symbols", ())}
    return [each if isinstance(each, int) else int(each.subs(typical)) for each in expressions]


def _dense_strides(sizes: list[int], order: list[int]) -> list[int]:
    strides, step = [0] * len(sizes), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(sizes[axis], 1)
    return strides


def layout_of(tensor: torch.Tensor) -> Layout:
    rank = tensor.dim()
    *numbers, offset = _examples([*tensor.shape, *tensor.stride(), tensor.storage_offset()])
    sizes, strides = numbers[:rank], numbers[rank:]
    count = torch.Size(sizes).numel()
    repeated = [axis for axis in range(rank) if count and sizes[axis] > 1 and not strides[axis]]
    stored = [1 if axis in repeated else size for axis, size in enumerate(sizes)]
    # An axis of size 1 shares its stride with the axis outside it.
    order = sorted(range(rank), key=lambda axis: (-strides[axis], sizes[axis] <= 1))
    is_fresh = not offset and strides == _dense_strides(sizes, order)
    moving = [axis for axis in order if stored[axis] > 1]
    if moving == sorted(moving) and (not is_fresh or strides == _dense_strides(sizes, sorted(order))):
        order = sorted(order)
    dense = _dense_strides(stored, order)
    is_dense = not count or all(strides[axis] == dense[axis] for axis in moving)
    return Layout(order, repeated, is_dense, is_fresh, strides, count)
