"""Where results go: new arrays, the caller's, and donated inputs."""

import json

import numpy as np
import pytest

import symprim

PAIR = symprim.parse("func main(%x: f32[n], %z: f32[n]) {\n %s = add(%x, %z)\n %d = sub(%x, %z)\n return %s, %d\n}")


def test_results_never_share_memory_with_live_ones():
    program, kept = PAIR.compile(), []
    for count in [0, 3, 50_000, 50_000, 50_001, 2_000_000, 50_000]:
        x = np.full(count, len(kept), np.float32)
        program(x, x)
        kept.append(program(x, x)[0][::2])
    del program
    assert all(np.all(total == 2 * i) and total.flags.writeable for i, total in enumerate(kept))


def test_donated_inputs_are_updated_and_returned():
    x, z = np.float32([5, 6]), np.float32([1, 2])
    total, difference = PAIR.compile(donate={"z": "s", 0: 1})(x, z)
    assert total is z and difference is x and z.tolist() == [6, 8] and x.tolist() == [4, 4]


def test_out_takes_arrays_or_none():
    out = np.empty(2, np.float32)
    total, difference = PAIR.compile().run([[5, 6], [1, 2]], out=[None, out])
    assert difference is out and out.tolist() == [4, 4] and total.tolist() == [6, 8]


@pytest.mark.parametrize(
    "bad", [[1.0, 2.0], np.zeros(2), np.zeros(4, np.float32)[::2], np.frombuffer(bytes(8), np.float32)]
)
def test_a_buffer_that_would_need_a_copy_is_refused(bad):
    with pytest.raises(symprim.Error, match="donated input 0 must be a writable, contiguous array of f32"):
        PAIR.compile(donate={"x": 0})(bad, [1, 2])
    with pytest.raises(symprim.Error, match="buffer of result 1 must be"):
        PAIR.compile().run([[1, 2], [1, 2]], out=[None, bad])


def test_wrong_names_counts_and_overlaps_are_refused():
    out = np.empty(2, np.float32)
    with pytest.raises(symprim.Error, match="no input 'y'"):
        PAIR.compile(donate={"y": 0})
    with pytest.raises(symprim.Error, match="2 results, but `out` has 1"):
        PAIR.compile().run([[1, 2], [1, 2]], out=[out])
    with pytest.raises(symprim.Error, match="results 0 and 1 overlap"):
        PAIR.compile().run([[1, 2], [1, 2]], out=[out, out])


def test_profile_gives_a_table_and_a_trace(tmp_path):
    x = np.zeros(100, np.float32)
    table = PAIR.compile(donate={"x": 0}).profile(x, x + 1, runs=3, trace=tmp_path / "trace.json")
    assert "add, line 2; sub, line 3" in table and np.all(x == 4)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["shape"] for event in events] == ["100"] * 3
