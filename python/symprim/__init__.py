"""Decomposes tensor ops and their gradients into primitives, and runs them as fused kernels."""

from . import dims, ops
from ._builder import Builder
from ._core import Error, Program
from ._core import version as __version__
from ._dims import Condition, Dim, Shapes
from ._function import Function, load, parse
from ._graph import Node, Value
from ._registry import register_op, register_rule, unregister

__all__ = [
    "Builder",
    "Condition",
    "Dim",
    "Error",
    "Function",
    "Node",
    "Program",
    "Shapes",
    "Value",
    "__version__",
    "dims",
    "load",
    "ops",
    "parse",
    "register_op",
    "register_rule",
    "unregister",
]
