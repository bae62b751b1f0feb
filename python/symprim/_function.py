"""Whole programs, and the passes over them."""

from __future__ import annotations

import array
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from . import _core
from ._dims import Condition, Dim
from ._graph import Graph, Node, Value, dtype_of

_BACKENDS = {None: 0, "native": 1, "reference": 2, "interpreter": 3}


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _position(kind: str, key: str | int, names: Sequence[str | None]) -> int:
    if isinstance(key, str) and key in names:
        return names.index(key)
    if isinstance(key, int) and 0 <= key < len(names):
        return key
    raise _core.Error(f"the function has no {kind} {key!r}")


def _asking(keep: Callable[[Node], object]) -> Callable[[_core._Function, _core._Node], bool]:
    def ask(function: _core._Function, node: _core._Node) -> bool:
        graph = Graph(function)
        try:
            return bool(keep(Node(graph, node)))
        finally:
            graph._has_expired = True

    return ask


class Trial(NamedTuple):
    """One run of a sweep."""

    form: str  # "dynamic", "mixed" or "static"
    sizes: str
    outcome: str  # "passed", "failed", or "refused" by every back end
    detail: str


class Function:
    """A tensor program. Each pass returns a new one, and `str` gives the text format."""

    def __init__(self, handle: _core._Function) -> None:
        self._handle = handle

    def __str__(self) -> str:
        return _core.text(self._handle)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_handle": _core.to_bytes(self._handle)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _handle=_core.from_bytes(state["_handle"]))

    @property
    def parameters(self) -> tuple[Value, ...]:
        graph = Graph(self._handle)
        return tuple(Value(graph, value) for value in _core.parameters(self._handle))

    @property
    def results(self) -> tuple[Value, ...]:
        graph = Graph(self._handle)
        return tuple(Value(graph, value) for value, _ in _core.results(self._handle))

    @property
    def result_names(self) -> tuple[str | None, ...]:
        return tuple(name for _, name in _core.results(self._handle))

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The live statements in order, checks included."""
        graph = Graph(self._handle)
        return tuple(Node(graph, node) for node in _core.nodes(self._handle))

    def dim(self, size: int | str | Dim) -> Dim:
        """From a number, or an expression of this function's symbols."""
        return Graph(self._handle).dim(size)

    def prove(self, condition: bool | str | Condition) -> bool | None:
        """True if its facts and checks prove that, False if they refute it, and otherwise None."""
        return Graph(self._handle).prove(condition)

    def assume(self, fact: bool | str | Condition) -> None:
        """Adds a fact, such as "n % 2 == 0", which passes use and each run checks."""
        _core.assume(self._handle, Graph(self._handle)._condition(fact))

    def grad(self, wrt: Iterable[str] | None = None) -> Function:
        """Adds a parameter for each float result's gradient, and a result for each of `wrt`'s.

        `wrt` names parameters or weights, and is every float parameter by default.
        """
        return Function(_core.grad(self._handle, _names(wrt or ()), wrt is None))

    def jvp(self) -> Function:
        """Forward mode: adds a tangent for each float parameter, and one for each float result."""
        return Function(_core.jvp(self._handle))

    def decompose(
        self, keep: Iterable[str] | Callable[[Node], object] = (), *, only: bool = False, symbolic: bool = False
    ) -> Function:
        """Rewrites all but the ops in `keep`, or the nodes that it accepts, into primitives.

        With `only`, other primitives must go too. With `symbolic`, sizes stay expressions.
        """
        names, ask = ([], _asking(keep)) if callable(keep) else (_names(keep), None)
        return Function(_core.decompose(self._handle, names, ask, only, symbolic))

    def split_grad(self) -> tuple[Function, Function]:
        """Cuts a result of `grad` into a forward function that saves values, and a backward one."""
        forward, backward = _core.split_grad(self._handle)
        return Function(forward), Function(backward)

    def weights(self) -> dict[str, NDArray[Any]]:
        """Copies of the trainable weights, in the order that `lift_weights` gives them."""
        return dict(_core.weights(self._handle))

    def lift_weights(self) -> Function:
        """Turns each trainable weight into a parameter, after the old ones."""
        return Function(_core.lift_weights(self._handle))

    def with_weights(self, weights: Mapping[str, object]) -> Function:
        """The same function with copies of these in place of the weights of those names."""
        dtypes = {node.results[0].name: node.results[0].dtype for node in self.nodes if node.op == "weight"}
        given = [(dtypes.get(name) or dtype_of(data), data) for name, data in weights.items()]
        return Function(_core.with_weights(self._handle, list(weights), given))

    def sweep(self, seed: int = 0) -> list[Trial]:
        """Runs it as `symprim test` does. Raises if a trial fails, or if none passes."""
        trials: list[Trial] = []
        try:
            _core.sweep(self._handle, seed, lambda *parts: trials.append(Trial(*parts)))
        except _core.Error as error:
            failures = [
                f"\n{trial.form} {trial.sizes}: {trial.detail}" for trial in trials if trial.outcome == "failed"
            ]
            raise _core.Error(f"{error}{''.join(failures)}") from error.__cause__
        return trials

    def compile(
        self,
        threads: int = 0,
        backend: Literal["native", "interpreter", "reference"] | None = None,
        *,
        donate: Mapping[str | int, str | int] | None = None,
        winograd: bool = True,
    ) -> _core.Program:
        """Compiles once for every shape. 0 threads means one a core.

        With no `backend` it is "native" if there is a C compiler, and otherwise "interpreter".
        `donate` maps inputs to the results that are written into their buffers, by name or by position.
        Without `winograd`, every convolution is computed directly.
        """
        if backend not in _BACKENDS:
            raise _core.Error(f"backend must be 'native', 'interpreter' or 'reference', not {backend!r}")
        pairs = array.array("i")
        if donate:
            inputs, results = [value.name for value in self.parameters], self.result_names
            for donor, result in donate.items():
                pairs.extend([_position("input", donor, inputs), _position("result", result, results)])
        return _core.compile(self._handle, _BACKENDS[backend], threads, pairs.tobytes(), winograd)

    def kernels(self, after: str | None = None) -> str:
        """The fused kernels, as loops to read; or the program as it is `after` the pass named."""
        return _core.lowered_text(self._handle, after)

    def save(self, path: str | os.PathLike[str], *, prefix: str | None = None) -> None:
        """The ending picks .prim, .onnx, .dot, or .c, whose names start with `prefix`."""
        encoded = os.fsencode(path)
        if encoded.endswith(b".c") or prefix is not None:
            _core.save_c(self._handle, encoded, prefix)
        else:
            _core.save(self._handle, encoded)


def parse(text: str) -> Function:
    """Reads the text format."""
    return Function(_core.parse(text))


def load(path: str | os.PathLike[str]) -> Function:
    """Reads a .prim or .onnx file, or a .json program from PaddlePaddle."""
    return Function(_core.load(os.fsencode(path)))
