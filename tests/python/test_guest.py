"""Life inside a Python process: other threads, signals and pickles."""

import os
import pickle
import signal
import threading
import time

import numpy as np
import pytest

import symprim


def function(parameters, body):
    return symprim.parse(f"func main({parameters}) {{\n{body}\n return %y\n}}")


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """A compiler that notes each start in this folder, and waits there for a file named `go`."""
    script = tmp_path / "cc"
    script.write_text(
        f'#!/bin/sh\ntouch "{tmp_path}/started-$$"\nuntil test -e "{tmp_path}/go"; do sleep 0.01; done\nexec cc "$@"\n'
    )
    script.chmod(0o700)
    monkeypatch.setenv("SYMPRIM_CC", str(script))
    monkeypatch.setenv("SYMPRIM_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path
    (tmp_path / "go").touch()


def wait_for_starts(gate, count):
    while len(list(gate.glob("started-*"))) < count:
        time.sleep(0.01)


def test_compiles_run_side_by_side_and_a_shared_function_waits_its_turn(gate):
    first, second = (function("%x: f32[n]", f"%y = mul(%x, {factor})") for factor in (2, 3))
    found = {}

    def work(key, f):
        found[key] = f.compile(backend="native")([1])[0].item()

    threads = [threading.Thread(target=work, args=pair) for pair in enumerate([first, second, first])]
    for thread in threads:
        thread.start()
    wait_for_starts(gate, 2)
    (gate / "go").touch()
    for thread in threads:
        thread.join()
    assert found == {0: 2, 1: 3, 2: 2}


def test_ctrl_c_stops_a_compile(gate):
    f = function("%x: f32[n]", "%y = neg(%x)")
    presser = threading.Thread(target=lambda: (wait_for_starts(gate, 1), os.kill(os.getpid(), signal.SIGUSR1)))
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    presser.start()
    with pytest.raises(KeyboardInterrupt):
        f.compile(backend="native")
    signal.signal(signal.SIGUSR1, before)
    (gate / "go").touch()
    assert f.compile()([1])[0] == -1


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_a_signal_handler_stops_a_run(backend):
    steps = "\n".join(f"%v{i + 1} = matmul(%v{i}, %v0)" for i in range(200))
    program = function(
        "%v0: f32[n, n]", f"{steps}\n%s = sum(%v200)\n%y = cast(%s, dtype=i64)\ncheck %y in range(0, 2)"
    ).compile(backend=backend)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    x = np.eye(1500, dtype=np.float32)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    with pytest.raises(KeyboardInterrupt) as stopped:
        try:
            program(x)
        finally:
            time.sleep(0)
    signal.signal(signal.SIGVTALRM, before)
    assert stopped.value.__context__ is None, "the run reached its last check"
    assert program([[1]])[0] == 1


@pytest.mark.parametrize("backend", ["native", "interpreter", "reference"])
def test_ctrl_c_stops_an_endless_loop(backend):
    program = symprim.parse("""
        func count(%go: bool[], %x: f32[]) { %y = add(%x, 1); return %go, %y }
        func main(%go: bool[]) { _, %y = while(%go, 0.0, body=@count, carries=2); return %y }
    """).compile(backend=backend)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        program(True)
    signal.signal(signal.SIGVTALRM, before)
    assert program(False)[0] == 0


def test_a_function_pickles_with_its_weights(tmp_path):
    np.float32([2, 3]).tofile(tmp_path / "w.bin")
    (tmp_path / "f.prim").write_text(
        'func f(%x: f32[2]) {\n weight %w: f32[2] from "w.bin"\n %y = mul(%x, %w)\n return %y\n}'
    )
    f = symprim.load(tmp_path / "f.prim").grad()
    (tmp_path / "w.bin").unlink()
    again = pickle.loads(pickle.dumps(f))
    assert str(again) == str(f) and again.weights()["w"].tolist() == [2, 3]
    forward, backward = (half.compile(backend="reference") for half in again.split_grad())
    y, *saved = forward([5, 7])
    assert (y.tolist(), backward(*saved, [1, 1])[0].tolist()) == ([10, 21], [2, 3])


def test_a_large_model_is_packed_once_by_its_first_runs():
    weights = [np.full((4096, 3000), 2.0**-i, np.float32) for i in range(3)]
    builder = symprim.Builder()
    x = builder.parameter("x", "f32", ["n", 4096])
    program = builder.finish(*(x @ builder.weight(f"w{i}", w) for i, w in enumerate(weights))).compile()
    del builder, x
    found = []
    threads = [threading.Thread(target=lambda: found.append(program(np.ones((2, 4096), np.float32)))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [[np.unique(y).tolist() for y in results] for results in found] == [[[4096], [2048], [1024]]] * 3
