"""Every integer type against NumPy, at the ends of its range, and the types that NumPy lacks."""

import ctypes
import pickle

import numpy as np
import pytest

import symprim
from symprim import ops

INTEGERS = {f"{sign[0]}{bits}": np.dtype(f"{sign}{bits}") for sign in ("int", "uint") for bits in (8, 16, 32, 64)}


def edges(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([high, 0, high // 2 + 1, 1, low, 2, high - 1, 7, high // 2, low + 3], dtype)


def power(x, y):
    if y < 0:
        return x ** (-y % 2) if abs(x) == 1 else 0
    return pow(x, y, 2**64)


def wrapped(formula, x, y):
    exact = np.frompyfunc(formula, 2, 1)(x.astype(object), y.astype(object))
    return (exact % 2**64).astype(np.uint64).astype(x.dtype)


def integer_program(name):
    """A function of many ops, its inputs, and what NumPy gives for each result."""
    dtype, builder = INTEGERS[name], symprim.Builder()
    a, b = builder.parameter("a", name, ["n", "n"]), builder.parameter("b", name, ["n", "n"])
    reals = builder.parameter("reals", "f64", ["m"])
    x, y = np.meshgrid(edges(dtype), edges(dtype))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    floats = [np.nan, -1e30, 1e30, 2.9, -0.5, 2.0**63, 2.0**64, 2.0**31, 40000.5]
    order = np.argsort(x, axis=1, kind="stable")
    with np.errstate(all="ignore"):
        pairs = [
            (a + b, x + y),
            (a - b, x - y),
            (a * b, x * y),
            (a + high, x + dtype.type(high)),
            (a @ b, x @ y),
            (a < b, x < y),
            (ops.equal(a, b), x == y),
            (ops.floor_div(a, b), x // y),
            (ops.mod(a, b), x % y),
            (ops.pow(a, b), wrapped(power, x, y)),
            (ops.abs(a), abs(x)),
            (ops.neg(a), -x),
            (ops.sign(a), np.sign(x)),
            (ops.bitwise_not(a), ~x),
            (ops.bitwise_xor(a, b), x ^ y),
            (ops.maximum(a, b), np.maximum(x, y)),
            (ops.minimum(a, b), np.minimum(x, y)),
            (ops.where(a < b, a, 5), np.where(x < y, x, dtype.type(5))),
            (ops.sum(a, axis=0), x.sum(0, dtype)),
            (ops.cumsum(a, axis=1), x.cumsum(1, dtype)),
            (ops.max(a, axis=1), x.max(1)),
            (ops.min(a, axis=1), x.min(1)),
            (ops.argmax(a, axis=1), x.argmax(1)),
            (ops.argmin(a, axis=1), x.argmin(1)),
            (ops.cummax(b, axis=0), np.maximum.accumulate(y, 0)),
            (ops.argsort(a), order),
            (ops.sort(a), np.sort(x)),
            (ops.nonzero(a), np.argwhere(x)),
            (ops.transpose(a, perm=[1, 0]), x.T),
            (ops.concat([a, ops.flip(b, axes=[0])]), np.concatenate([x, y[::-1]])),
            (ops.tile(a, repeats=[2, 1]), np.tile(x, [2, 1])),
            (ops.pad(a, before=[1, 0], after=[0, 0], value=high), np.vstack([np.full_like(x[:1], high), x])),
            (ops.cast(a, dtype="f32"), x.astype(np.float32)),
            (ops.cast(a, dtype="f64"), x.astype(np.float64)),
            (ops.cast(reals, dtype=name), np.array([0, *(min(max(int(v), low), high) for v in floats[1:])], dtype)),
            *((ops.cast(a, dtype=other), x.astype(INTEGERS[other])) for other in INTEGERS),
        ]
    return builder.finish(*(value for value, _ in pairs)), [x, y, np.array(floats)], [wanted for _, wanted in pairs]


def run(function, *inputs):
    wanted = function.compile(backend="reference")(*inputs)
    for backend in ["native", "interpreter"]:
        for found, expected in zip(function.compile(backend=backend)(*inputs), wanted, strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    return wanted


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_match_numpy(name, tmp_path):
    function, inputs, wanted = integer_program(name)
    for form in function, pickle.loads(pickle.dumps(function.decompose())):
        for index, (found, right) in enumerate(zip(run(form, *inputs), wanted, strict=True)):
            np.testing.assert_array_equal(found, right, strict=True, err_msg=f"result {index}")


def identity(dtype):
    return symprim.parse(f"func f(%x: {dtype}[n, m]) {{ return %x }}")


@pytest.mark.parametrize(
    ("dtype", "given"),
    [
        ("i8", [np.int64([1, 300])]),
        ("i8", [[np.int64(-129)]]),
        ("u8", [np.int8([-1])]),
        ("i64", [np.uint64([2**63])]),
        ("i64", [[1, 2**70]]),
        ("u64", [[-1, 2**63]]),
        ("i4", [[8]]),
        ("i4", np.int8([[-9]])),
        ("u4", np.uint8([[16]])),
    ],
)
def test_an_integer_never_wraps_on_its_way_in(dtype, given):
    with pytest.raises(symprim.Error, match=f"input 0.* is not a value of {dtype}"):
        run(identity(dtype), given)


@pytest.mark.parametrize(
    ("dtype", "given"),
    [("u64", [[1, 2**64 - 1]]), ("i8", [np.int64([-128, 127])]), ("i4", [[-8, 7, -1]]), ("u4", np.uint8([[15], [1]]))],
)
def test_the_ends_of_a_range_come_in(dtype, given):
    assert run(identity(dtype), given)[0].tolist() == [[int(v) for v in row] for row in given]


def test_floats_never_become_integers_and_the_message_names_a_type_of_numpys():
    with pytest.raises(symprim.Error, match="must be i32, but is float64"):
        run(identity("i32"), [[1, 2.0]])
    with pytest.raises(symprim.Error, match="must be bf16, but is float64.*float32"):
        run(identity("bf16"), np.ones((1, 1)))


class Retyped:
    """Offers an array's bytes by DLPack as a type that NumPy lacks."""

    def __init__(self, array, code, bits):
        self.array, self.code, self.bits = array, code, bits

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__()
        find = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = find(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.memmove(address + 20, bytes([self.code, self.bits]), 2)
        return capsule


def test_bf16_and_4_bits_come_by_dlpack():
    x = np.float32([[1, -2, 0.5], [3, 256, -0.25]])
    halves = (x.view(np.uint32) >> 16).astype(np.uint16)
    assert run(identity("bf16"), Retyped(halves, 4, 16))[0].tolist() == x.tolist()
    assert run(identity("bf16"), Retyped(halves.T, 4, 16))[0].tolist() == x.T.tolist()
    packed = np.uint8([[0x21, 0xF8, 0x07], [0, 0, 0]])  # Its shape counts elements, so half of it is read.
    assert run(identity("i4"), Retyped(packed, 0, 4))[0].tolist() == [[1, 2, -8], [-1, 7, 0]]
    assert run(identity("u4"), Retyped(packed, 1, 4))[0].tolist() == [[1, 2, 8], [15, 7, 0]]
    with pytest.raises(symprim.Error, match="contiguous"):
        run(identity("u4"), Retyped(packed.T, 1, 4))
