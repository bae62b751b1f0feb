"""symprim inside PyTorch: the back end of `torch.compile`, and exported programs as functions."""

from . import _control  # noqa: F401  # It adds its rules to the table.
from ._backend import backend
from ._export import to_function

__all__ = ["backend", "to_function"]
