"""What a rule is, and what it sees.

A rule takes a Call and then the first arguments of its op's schema, with tensors as Values and
SymInts as dims. It refuses the op if a later argument is not at its default. Its result is cast and
reshaped to what the graph records, and a number fills that shape.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch

from ... import Dim, Error, Value, dims, ops
from .._sizes import SYMBOLIC, Size

if TYPE_CHECKING:
    from .._translation import Translator

DTYPES = {
    **{torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32", torch.float64: "f64"},
    **{torch.int8: "i8", torch.int16: "i16", torch.int32: "i32", torch.int64: "i64"},
    **{torch.uint8: "u8", torch.uint16: "u16", torch.uint32: "u32", torch.uint64: "u64", torch.bool: "bool"},
}
_COMPUTED_IN = {"f16": "f32", "bf16": "f32", "bool": "i32"}
# Arguments that only describe the result, which the graph has recorded.
_RECORDED = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad"}


def refuse(reason: str) -> NoReturn:
    raise Error(reason)


def is_float(dtype: str) -> bool:
    return "f" in dtype


def rank(x: Value) -> int:
    return len(x.shape)


def cast(x: Value, dtype: str) -> Value:
    return x if x.dtype == dtype else ops.cast(x, dtype=dtype)


def flat(x: Value) -> Any:
    return ops.flatten(x)


def vector(x: Value) -> Any:
    """ATen lets a 0-D tensor have the axis 0."""
    return x if x.shape else flat(x)


def move_axis(x: Value, source: int, destination: int) -> Any:
    order = list(range(rank(x)))
    order.insert(destination % rank(x), order.pop(source))
    return ops.transpose(x, perm=order)


def along(x: Value, axis: int, count: int) -> Any:
    """The vector x, along that axis of `count`."""
    return ops.reshape(x, shape=[x.shape[0] if i == axis % count else 1 for i in range(count)])


class Call:
    """One node of a graph."""

    def __init__(self, translator: Translator, node: torch.fx.Node) -> None:
        self.translator = translator
        self.builder = translator.builder
        self.node = node
        recorded = node.meta.get("val")
        self.recorded = recorded if isinstance(recorded, list | tuple) else [recorded]
        self._first = next((each for each in self.recorded if isinstance(each, torch.Tensor)), None)

    @property
    def dtype(self) -> str:
        """Of the first result, like `shape`."""
        assert self._first is not None
        return DTYPES[self._first.dtype]

    @property
    def shape(self) -> list[Size]:
        assert self._first is not None
        return self.translator.sizes.shape(self._first.shape)

    def uses(self, index: int) -> bool:
        """Whether the graph reads that one of several results."""
        return any(user.args[1] == index for user in self.node.users)

    def shape_of(self, index: int) -> list[Size]:
        return self.translator.sizes.shape(self.recorded[index].shape)

    def tensor(self, x: Any, dtype: str | None = None) -> Any:
        """A value or a number in that type, or else in the result's."""
        if not isinstance(x, Value):
            kind = "f64" if isinstance(x, float) else "u64" if isinstance(x, int) and x >> 63 > 0 else "i64"
            x = self.builder.apply("constant", value=x if isinstance(x, float | Dim) else x + 0, dtype=kind)
        return cast(x, dtype or self.dtype)

    def full(self, x: Any, shape: Any = None, dtype: str | None = None) -> Any:
        return ops.expand(self.tensor(x, dtype), shape=self.shape if shape is None else shape)

    def iota(self, count: Size) -> Any:
        return self.builder.apply("arange", end=count)

    def seed(self) -> Value:
        return self.translator.seed()

    def positions(self, indices: Value, size: Size) -> Value:
        """Indices that may not count from the end, as symprim's may."""
        self.builder.check_range(indices, 0, size)
        return indices

    def require(self, truths: Value, note: str) -> None:
        """That no element is 0."""
        is_number = not truths.shape and truths.dtype in ("i32", "i64")
        holds = self.builder.bind(truths if is_number else cast(ops.all(truths), "i64"))
        self.builder.check(dims.not_equal(holds, 0), note)


# ---- How operands get their types before a rule sees them

Conversion = Callable[[Call, list[Any], list[Any]], list[Any]]


def _converted(call: Call, arguments: list[Any], schema: list[Any], *dtypes: str) -> list[Any]:
    """Casts tensors and Scalars to each type in turn."""
    is_operand = [
        str(parameter.type).removeprefix("Optional[").rstrip("]") in ("Tensor", "number") for parameter in schema
    ]
    return [
        functools.reduce(call.tensor, dtypes, x) if converts and x is not None else x
        for x, converts in zip(arguments, is_operand, strict=True)
    ]


def as_given(call: Call, arguments: list[Any], schema: list[Any]) -> list[Any]:
    return arguments


def unified(call: Call, arguments: list[Any], schema: list[Any]) -> list[Any]:
    """Tensors and Scalars are values of the result's type."""
    return _converted(call, arguments, schema, call.dtype)


def promoted(call: Call, arguments: list[Any], schema: list[Any]) -> list[Any]:
    """Tensors and Scalars are values of the type in which the result's is computed."""
    through = ["bool"] if call.dtype == "bool" else []
    return _converted(call, arguments, schema, *through, _COMPUTED_IN.get(call.dtype, call.dtype))


def common_dtype(call: Call) -> str:
    """Of the first two operands."""
    examples = [x.meta["val"] if isinstance(x, torch.fx.Node) else x for x in call.node.args[:2]]
    return DTYPES[torch.result_type(*(x.node.pytype() if isinstance(x, SYMBOLIC) else x for x in examples))]


def compared(call: Call, arguments: list[Any], schema: list[Any]) -> list[Any]:
    """The first two operands are values of their common type."""
    dtype = common_dtype(call)
    return [*(call.tensor(x, dtype) for x in arguments[:2]), *arguments[2:]]


def widened(call: Call, arguments: list[Any], schema: list[Any]) -> list[Any]:
    """Floating-point tensors have the type in which the result's is computed. The rest are as given."""
    dtype = _COMPUTED_IN.get(call.dtype, call.dtype)
    return [cast(x, dtype) if isinstance(x, Value) and is_float(x.dtype) else x for x in arguments]


# ---- The table


class Rule(NamedTuple):
    function: Callable[..., Any]
    conversion: Conversion

    def apply(self, call: Call, convert: Callable[[Any], Any]) -> Any:
        node = call.node
        if not hasattr(node.target, "_schema"):
            if any(node.kwargs.values()):
                refuse(f"it has no rule for {node.kwargs}")
            return self.function(call, *self.conversion(call, convert(node.args), []))
        schema = node.target._schema.arguments
        given = [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in schema[len(node.args) :])]
        code = self.function.__code__
        count = len(schema) if code.co_flags & inspect.CO_VARARGS else code.co_argcount - 1
        for parameter, x in zip(schema[count:], given[count:], strict=True):
            if parameter.name not in _RECORDED and x != parameter.default_value:
                refuse(f"it has no rule for {parameter.name}={x}")
        return self.function(call, *self.conversion(call, convert(given[:count]), schema[:count]))


RULES: dict[str, Rule] = {}


def name_of(target: object) -> str:
    """As in the table: "add.Tensor", "relu", or "prims.iota" for an op that is not ATen's."""
    if not hasattr(target, "_schema"):
        return str(getattr(target, "__name__", target))
    return str(target).removeprefix("aten.").removesuffix(".default")


def expand_names(names: str) -> list[str]:
    """From "sum.default|dim_IntList mean" to "sum", "sum.dim_IntList" and "mean"."""
    parts = [name.rpartition(".") if "|" in name else ("", "", name) for name in names.split()]
    return [
        f"{op}{dot}{each}".removesuffix(".default") for op, dot, overloads in parts for each in overloads.split("|")
    ]


def define(conversion: Conversion, table: Mapping[str, Callable[..., Any]]) -> None:
    for names, function in table.items():
        for name in expand_names(names):
            assert name not in RULES, name
            RULES[name] = Rule(function, conversion)


def unary(op: str) -> Callable[..., Any]:
    return lambda c, x: c.builder.apply(op, x)


def binary(op: str) -> Callable[..., Any]:
    return lambda c, x, y: c.builder.apply(op, x, y)
