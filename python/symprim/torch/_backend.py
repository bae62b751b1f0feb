"""The back end of torch.compile."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.symbolic_convert import InstructionTranslator, TensorifyState
from torch._guards import TracingContext
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.symbol import SymT, symbol_is_type

from .. import Error
from ._partition import partition
from ._rules.decompositions import decompositions
from ._segments import Host, eager_ops
from ._sizes import symbols_in
from ._translation import listed, recorded, require_cpu

# For each function of the user's, the ops that a warning has named.
_named: dict[object, set[str]] = {}


def _traced_code() -> object:
    try:
        return InstructionTranslator.current_tx().f_code
    except AttributeError:  # The back end was called without Dynamo.
        return object()


def _spare_second_trace(module: GraphModule) -> None:
    """With dynamic shapes, Dynamo takes each Python float for an input.

    AOTAutograd turns those that arithmetic uses into tensors, and guards on the others, such as a
    norm's epsilon. Then it traces everything again, only so that those are no longer inputs, unless
    they are marked as done. An unused input costs far less. A float in a shape does need the second trace.
    """
    examples = tree_leaves([node.meta.get("example_value") for node in module.graph.nodes])
    in_shapes = symbols_in(x for x in examples if isinstance(x, torch.Tensor))
    context = TracingContext.try_get()
    environment = context and context.fake_mode and context.fake_mode.shape_env
    for symbol in environment.var_to_range if environment else ():
        if symbol_is_type(symbol, SymT.FLOAT) and symbol not in in_shapes:
            TensorifyState.specialize(symbol.name)


class _Compilation:
    """Of one graph of Dynamo's, whose backward half may be compiled much later."""

    def __init__(self, may_fall_back: bool) -> None:
        self._may_fall_back = may_fall_back
        self._named = _named.setdefault(_traced_code(), set())
        self._foreseen: dict[str, str] = {}

    def partition(self, joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
        forward, backward = partition(joint, inputs, **options)
        self._foreseen = eager_ops(backward)  # So that one warning names those of both halves.
        return forward, backward

    def compile(self, module: GraphModule, inputs: Sequence[Any]) -> Any:
        require_cpu(tree_leaves([recorded(node) for node in module.graph.nodes]))
        host = Host(module)
        if host.eager and not self._may_fall_back:
            raise Error(f"symprim cannot compile {listed(host.eager)}, and the option 'fallback' is False")
        ops = host.eager | self._foreseen
        if self._may_fall_back and ops.keys() - self._named:
            self._named.update(ops)
            warnings.warn(f"symprim cannot compile these ops, which run in eager: {listed(ops)}", stacklevel=2)
        return make_boxed_func(host.compile().forward)


def backend(
    module: GraphModule, inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="symprim")` calls. The one option is `fallback`, which is True."""
    options = dict(options or {})
    may_fall_back = options.pop("fallback", True)
    if options or mode:
        raise Error(
            f"symprim has no {f'mode {mode!r}' if mode else f'option {min(options)!r}'}; its one option is 'fallback'"
        )
    require_cpu(inputs)
    _spare_second_trace(module)
    compilation = _Compilation(may_fall_back)
    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=compilation.compile,
        partition_fn=compilation.partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, inputs)
    return compiled


backend.reset = _named.clear  # type: ignore[attr-defined]  # torch.compiler.reset() calls it.
