"""Decomposes tensor ops and their gradients into primitives, and runs them as fused kernels."""

from . import ops
from ._builder import Builder, Dim, Value
from ._core import Error, Program
from ._core import version as __version__
from ._function import Function, load, parse

__all__ = [
    "Builder",
    "Dim",
    "Error",
    "Function",
    "Program",
    "Value",
    "__version__",
    "load",
    "ops",
    "parse",
]
