"""From ATen's ops to symprim's. Each module adds a family to the table."""

from . import creation, elementwise, images, indexing, layers, movement, reductions  # noqa: F401
from .table import DTYPES, RULES, Call, name_of

__all__ = ["DTYPES", "RULES", "Call", "name_of"]
