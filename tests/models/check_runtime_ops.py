"""Compares quantised and fused ops with ONNX Runtime, one node at a time, with fixed and symbolic dims."""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

rng = np.random.default_rng(0)
f32, f16, u8, i8, i32 = np.float32, np.float16, np.uint8, np.int8, np.int32


def normal(*shape, dtype=f32):
    return rng.standard_normal(shape).astype(dtype)


def scales(*shape, dtype=f32):
    return np.asarray(rng.uniform(0.01, 0.05, shape), dtype)


def ints(dtype, *shape, most=None):
    least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    if most is not None:
        least, greatest = max(least, -most), most
    return np.asarray(rng.integers(least, greatest + 1, shape), dtype)


def nibbles(code, *shape):
    return helper.make_tensor("", code, shape, rng.integers(0, 16, shape).flatten() - 8 * (code == TensorProto.INT4))


def weight(array):
    return None if array is None else numpy_helper.from_array(np.asarray(array))


def case(op, inputs, outputs="y", domain="com.microsoft", **attributes):
    """An array is an input of the model, and a TensorProto a weight. `_` leaves an output out."""
    return op, domain, inputs, outputs.split(), attributes


def grid(dtype):
    return [weight(scales()), weight(ints(dtype))]


def linear_cases():
    for dtype, (shape, attributes) in itertools.product(
        (u8, i8, np.int16, np.uint16),
        [((), {}), ((1,), {}), ((7,), {}), ((2,), {"axis": -3}), ((2, 3, 4), {"block_size": 3})],
    ):
        parameters = [scales(*shape), ints(dtype, *shape, most=9)]
        yield case("QuantizeLinear", [normal(2, 7, 4) * 3, *parameters], domain="", **attributes)
        yield case("DequantizeLinear", [ints(dtype, 2, 7, 4), *parameters], domain="", **attributes)
    for code in TensorProto.INT4, TensorProto.UINT4:
        inputs = [nibbles(code, 9, 3), scales(3, 3), nibbles(code, 3, 3)]
        yield case("DequantizeLinear", inputs, domain="", axis=0, block_size=4)
    for x in normal(3, 50), normal(9) ** 2, -(normal(9) ** 2), np.zeros(4, f32):
        yield case("DynamicQuantizeLinear", [x], "y scale zero", domain="")
    yield case("QuantizeLinear", [normal(2, 3), *grid(u8)])
    yield case("DequantizeLinear", [ints(i8, 2, 3), scales(3), ints(i8, 3)], axis=1)


def product_cases():
    # Without VNNI, ONNX Runtime saturates pairs of large u8 by i8 products.
    for (a, b), columns in itertools.product([(u8, u8), (u8, i8), (i8, i8)], [(), (5,)]):
        x, y, xz, yz = ints(a, 2, 3, 9), weight(ints(b, 9, 5, most=63)), ints(a), weight(ints(b, *columns, most=9))
        xs, ys = scales(), weight(scales(*columns))
        out = [weight(f32(0.1)), weight(ints(a, most=99))]
        yield case("MatMulInteger", [x, y, xz, yz], domain="")
        yield case("QLinearMatMul", [x, xs, xz, y, ys, yz, *out], domain="")
        yield case("MatMulIntegerToFloat", [x, y, xs, ys, xz, yz, normal(5)])
        yield case("DynamicQuantizeMatMul", [normal(2, 3, 9), y, ys, yz, normal(5)])
        for end in out, []:
            inputs = [ints(a, 9, 3), xs, xz, y, ys, yz, ints(i32, 5, most=999), *end]
            yield case("QGemm", inputs, transA=1, alpha=0.5)
        for window in {"pads": [1, 2, 1, 2]}, {"pads": [0, 1, 2, 0], "group": 5}, {"auto_pad": "SAME_UPPER"}:
            x, w = ints(a, 2, 5, 6, 7), weight(ints(b, 5, 5 // window.get("group", 1), 3, 2, most=63))
            wz, bias = weight(np.full(columns, 3, b)), weight(ints(i32, 5, most=999))
            yield case("QLinearConv", [x, xs, xz, w, ys, wz, *out, bias], domain="", strides=[2, 1], **window)
            yield case("ConvInteger", [x, w, xz, weight(b(3))], domain="", **window)


def qlinear_cases():
    for dtype in u8, i8:
        x, y = [ints(dtype, 2, 3, 4, 5), *grid(dtype)], [ints(dtype, 2, 3, 4, 5), *grid(dtype)]
        yield case("QLinearAdd", [*x, ints(dtype, 5), *grid(dtype), *grid(dtype)])
        yield case("QLinearMul", [*x, *y, *grid(dtype)])
        yield case("QLinearSigmoid", [*x, *grid(dtype)])
        yield case("QLinearLeakyRelu", [*x, *grid(dtype)], alpha=0.25)
        yield case("QLinearConcat", [*grid(dtype), *x, *y], axis=1)
        yield case("QLinearWhere", [normal(5) > 0, *x, *y, *grid(dtype)])
        for last in 0, 1:
            yield case("QLinearGlobalAveragePool", [*x, *grid(dtype)], channels_last=last)
            yield case("QLinearAveragePool", [*x, *grid(dtype)], channels_last=last, kernel_shape=[2, 2])
        for opset in 11, 13:
            out = [weight(f32(1 / 256)), weight(dtype(np.iinfo(dtype).min))]
            yield case("QLinearSoftmax", [*x, *out], opset=opset, axis=2)


def block_cases():
    for bits, depth, zeros in itertools.product((2, 4, 8), (32, 41), (None, u8, f32)):
        if zeros is f32 and bits != 4:
            continue  # ONNX Runtime has no kernel.
        blocks = -(-depth // 16)
        zero = zeros and (ints(u8, 5, -(-blocks * bits // 8)) if zeros is u8 else normal(5, blocks))
        packed = ints(u8, 5, blocks, 2 * bits)
        attributes = {"K": depth, "N": 5, "bits": bits, "block_size": 16}
        rest = [weight(scales(5, blocks)), weight(zero), None, normal(5)]
        yield case("MatMulNBits", [normal(2, 3, depth), weight(packed), *rest], **attributes)
        yield case("MatMulNBits", [normal(depth), packed, scales(5 * blocks), zero], **attributes)
    attributes = {"K": 32, "N": 5, "block_size": 16}
    packed = weight(ints(u8, 5, 2, 8))
    yield case("MatMulNBits", [normal(3, 32, dtype=f16), packed, weight(scales(10, dtype=f16))], **attributes)
    groups = rng.permutation(np.arange(32, dtype=i32) // 16)
    for zero in None, normal(10):  # Beside g_idx, ONNX Runtime 1.24 ignores packed zero points.
        yield case("MatMulNBits", [normal(3, 32), packed, scales(10), zero, groups], **attributes)
    for kind, depth in itertools.product((0, 1), (16, 7)):
        inputs = [normal(3, depth), weight(ints(u8, -(-5 * depth // 2))), weight(scales(-(-5 * depth // 16)))]
        yield case("MatMulBnb4", inputs, K=depth, N=5, block_size=16, quant_type=kind)

    indices = np.array([[0, -1, 2], [3, 3, 17]])
    for bits, has_zeros in itertools.product((4, 8), (False, True)):
        # ONNX Runtime 1.24 misreads the zero points of an odd count of blocks.
        zero = weight(ints(u8, 20, bits // 2)) if has_zeros else None
        inputs = [weight(ints(u8, 20, 7 * bits)), indices, weight(scales(20, 4)), zero]
        yield case("GatherBlockQuantized", inputs, bits=bits, block_size=16)
    for code, axis, split in itertools.product((TensorProto.INT4, TensorProto.UINT4), (0, 1), (0, 1)):
        blocks = (2, 19) if split == 0 else (20, 2)
        inputs = [nibbles(code, 20, 19), indices, scales(*blocks), nibbles(code, *blocks) if axis else None]
        yield case("GatherBlockQuantized", inputs, gather_axis=axis, quantize_axis=split, block_size=16)


def fused_cases():
    x = normal(2, 3, 8)
    yield case("Gelu", [x])
    yield case("BiasGelu", [x, normal(8)])
    yield case("FastGelu", [x])
    yield case("FastGelu", [x, normal(8)])
    yield case("QuickGelu", [x])
    yield case("QuickGelu", [x], alpha=1.0)
    for a, b, batch_a, batch_b in itertools.product((0, 1), repeat=4):
        flags = {"transA": a, "transB": b, "transBatchA": batch_a, "transBatchB": batch_b}
        yield case("FusedMatMul", [normal(3, 3, 3, 3), normal(3, 3, 3, 3)], alpha=0.5, **flags)
    yield case("FusedMatMul", [normal(8), normal(5, 8)], transA=1, transB=1)
    for name, numbers in ("Relu", []), ("LeakyRelu", [0.1]), ("Clip", [0.0, 0.5]), ("HardSigmoid", [0.3, 0.4]):
        listed = {"activation_params": numbers} if numbers else {}
        inputs = [normal(1, 2, 4, 4), normal(3, 2, 1, 1), normal(3), normal(1, 3, 4, 4)]
        yield case("FusedConv", inputs, activation=name, **listed)
    inputs = [normal(2, 3), normal(4, 3), normal(4)]
    yield case("FusedGemm", inputs, transB=1, activation="LeakyRelu", activation_alpha=0.1)
    yield case("FusedGemm", inputs, transB=1, activation="Tanh")
    for dtype, skip in itertools.product((f32, f16), [(2, 3, 8), (1, 3, 8), (3, 8)]):
        inputs = [normal(*shape, dtype=dtype) for shape in [(2, 3, 8), skip, (8,), (8,), (8,)]]
        yield case("SkipLayerNormalization", inputs, "y _ _ sum", epsilon=0.1)
        yield case("SkipLayerNormalization", inputs[:3])
        yield case("SkipSimplifiedLayerNormalization", inputs[:4], "y _ _ sum", epsilon=0.1)
    yield case("SimplifiedLayerNormalization", [x, normal(3, 8)], "y factor", domain="", axis=1, epsilon=0.1)
    ids = [rng.integers(0, 4, (2, 3), i32) for _ in range(3)]
    tables, mask = [normal(4, 8) for _ in range(3)], np.array([[1, 1, 0], [1, 0, 0]], i32)
    yield case("EmbedLayerNormalization", [*ids[:2], *tables, normal(8), normal(8), mask, ids[2]], "y lengths sum")
    inputs = [ids[0], None, *tables[:2], None, normal(8), normal(8)]
    yield case("EmbedLayerNormalization", inputs, "y lengths")
    yield case("EmbedLayerNormalization", [*inputs, None, ids[2][:1]], "y lengths")
    inputs = [*ids[:2], *(ints(u8, 4, 8) for _ in range(3)), ints(u8, 8), ints(u8, 8), mask]
    inputs += [scales() for _ in range(5)] + [ints(u8) for _ in range(5)]
    yield case("QEmbedLayerNormalization", inputs, "y lengths")


def masks(queries, keys):
    yield None
    yield np.array([keys - 1, 1], i32)
    yield np.array([keys, keys - 1, 0, 1], i32)
    for shape in (2, keys), (2, queries, keys):
        mask = rng.integers(0, 2, shape, i32)
        mask[..., 0] = 1
        yield mask


def attention_cases():
    for causal, past in itertools.product((0, 1), (0, 2)):
        for mask in masks(3, past + 3):
            common = {"num_heads": 2, "unidirectional": causal, "mask_filter_value": -2.0}
            cache, bias = normal(2, 2, 2, past, 4) if past else None, normal(1, 2, 3, past + 3)
            inputs = [normal(2, 3, 6), weight(normal(6, 24)), weight(normal(24)), mask, cache, None if past else bias]
            yield case("Attention", inputs, "y present" if past else "y", **common)
            if mask is not None and len(mask) == 4:
                continue  # Only Attention takes starts.
            inputs = [normal(2, 3, 8) for _ in range(3)] + [normal(24), mask, bias, *(cache if past else [])]
            yield case("MultiHeadAttention", inputs, "y keys values", scale=0.3, **common)
        inputs = [ints(u8, 2, 3, 6), ints(i8, 6, 24, most=63), normal(24), scales(), scales(24) / 9, None, ints(u8)]
        yield case("QAttention", [*inputs, ints(i8, 24, most=9), cache], "y present" if past else "y", **common)
    inputs = [normal(2, 3, 6), normal(6, 22), normal(22), np.array([[1, 1, 0], [1, 0, 0]], i32)]
    yield case("Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 6], scale=0.2)
    for queries, causal in (1, 0), (1, 1), (3, 0):
        inputs = [normal(2, queries, 8), normal(2, 5, 8), normal(2, 5, 6), normal(22)]
        yield case("MultiHeadAttention", inputs, num_heads=2, unidirectional=causal)
    inputs = [normal(2, 3, 8), normal(2, 2, 5, 4), normal(2, 2, 5, 4), normal(24)]
    yield case("MultiHeadAttention", inputs, num_heads=2)
    inputs = [normal(2, 3, 8) for _ in range(3)] + [None, np.array([2, 3], i32), normal(2, 1, 3, 3)]
    yield case("MultiHeadAttention", inputs, "y keys values scores", num_heads=2)

    for interleaved, positions in itertools.product((0, 1), (np.array([2]), rng.integers(0, 9, (2, 3)))):
        for x in normal(2, 3, 16), normal(2, 2, 3, 8):
            yield case("RotaryEmbedding", [x, positions, normal(9, 4), normal(9, 4)], interleaved=interleaved)
            partial = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
            yield case("RotaryEmbedding", [x, positions, normal(9, 2), normal(9, 2)], **partial)


def group_query_cases():
    # New tokens, the cache's length, and each sample's count of tokens: prompts, then steps.
    layouts = [
        (3, None, [3, 3]),
        (3, 0, [3, 3]),
        (3, 7, [3, 3]),
        (3, 0, [2, 3]),
        (1, 4, [5, 3]),
        (1, 7, [4, 2]),
        (2, 3, [5]),
        (2, 7, [5]),
    ]
    settings = [{}, {"do_rotary": 1}, {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.1}]
    settings += [{"local_window_size": 2}, {"softcap": 0.5}, {"smooth_softmax": 1}]
    for (fresh, past, counts), attributes in itertools.product(layouts, settings):
        batch, total = len(counts), max(counts)
        qkv = [normal(batch, fresh, heads * 32) for heads in (4, 2, 2)]
        rest = [None if past is None else normal(batch, 2, past, 32) for _ in range(2)]
        rest += [np.array(counts, i32) - 1, np.array(total, i32)]
        rest += [normal(9, 8) if "do_rotary" in attributes else None for _ in range(2)]
        attributes = attributes | {"num_heads": 4, "kv_num_heads": 2}
        yield case("GroupQueryAttention", qkv + rest, "y keys values", **attributes)
        positions = rng.integers(0, 6, (batch, fresh)) if "do_rotary" in attributes else None
        inputs = [np.concatenate(qkv, 2), None, None, *rest, positions, normal(batch, 1, fresh, total), normal(4)]
        yield case("GroupQueryAttention", inputs, "y keys values", **attributes)
        for stage in 1, 2:
            # Past a sample's last key, ONNX Runtime leaves the scores unwritten.
            if min(counts) == total and ("softcap" in attributes or "local_window_size" in attributes):
                yield case("GroupQueryAttention", qkv + rest, "y keys values scores", qk_output=stage, **attributes)


FAMILIES = linear_cases, product_cases, qlinear_cases, block_cases, fused_cases, attention_cases, group_query_cases


def build(op, domain, inputs, outputs, attributes, symbolic):
    names = ["" if x is None else f"in{i}" for i, x in enumerate(inputs)]
    feeds, declared, weights = {}, [], []
    for name, x in zip(names, inputs, strict=True):
        if isinstance(x, TensorProto):
            weights.append(TensorProto())
            weights[-1].CopyFrom(x)
            weights[-1].name = name
        elif x is not None:
            feeds[name] = x = np.asarray(x)
            shape = [f"{name}_{axis}" for axis in range(x.ndim)] if symbolic else x.shape
            declared.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape))
    node = helper.make_node(op, names, [name.strip("_") for name in outputs], domain=domain, **attributes)
    results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    if op == "MultiHeadAttention":  # The type of its scores is not inferred.
        results = [helper.make_tensor_value_info(result.name, TensorProto.FLOAT, None) for result in results]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], op, declared, results, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def run_symprim(options, folder, feeds):
    for name, x in feeds.items():
        np.save(folder / f"{name}.npy", x)
    paths = [folder / f"{name}.npy" for name in feeds]
    command = [options.symprim, "run", folder / "model.onnx", *paths, "--backend", options.backend, "-o", folder]
    subprocess.run(command, check=True, capture_output=True, text=True)
    return (np.load(folder / f"{index}.npy") for index in itertools.count())


def run_exported(options, folder, feeds):
    command = [options.symprim, "decompose", folder / "model.onnx", "-o", folder / "out.onnx"]
    subprocess.run(command, check=True, capture_output=True, text=True)
    return onnxruntime.InferenceSession(folder / "out.onnx").run(None, feeds)


def compare(op, found, wanted):
    np.testing.assert_equal((found.dtype, found.shape), (wanted.dtype, wanted.shape))
    if wanted.dtype.kind == "f":
        tolerance = 4e-3 if wanted.dtype == f16 else 2e-5
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance * np.abs(wanted).max(initial=0))
    else:  # ONNX Runtime's softmax goes by a table of rounded powers.
        np.testing.assert_allclose(found.astype(np.int64), wanted, rtol=0, atol=op == "QLinearSoftmax")


def check(options, folder, parts):
    model, feeds = build(*parts, symbolic=False)
    wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    for symbolic, run in (False, run_symprim), (True, run_symprim), (True, run_exported):
        onnx.save(build(*parts, symbolic)[0], folder / "model.onnx")
        for index, (expected, found) in enumerate(zip(wanted, run(options, folder, feeds), strict=False)):
            if parts[0] == "GroupQueryAttention" and index == 0:  # The rows of padding mean nothing.
                is_token = np.arange(found.shape[1]) <= feeds["in5"][:, None]
                expected, found = expected[is_token], found[is_token]
            compare(parts[0], found, expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("symprim")
    parser.add_argument("--backend", default="reference")
    parser.add_argument("--only", default="", help="a pattern for the names of ops")
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    cases = [parts for family in FAMILIES for parts in family() if re.search(options.only, parts[0])]
    failed = 0
    for index, parts in enumerate(cases):
        try:
            with tempfile.TemporaryDirectory() as folder:
                check(options, Path(folder), parts)
        except Exception as error:
            failed += 1
            detail = " ".join(str(getattr(error, "stderr", error)).split())
            print(f"FAILED case {index}, {parts[0]} {parts[4]}: {detail[:260]}")
    print(f"{len(cases) - failed} of {len(cases)} nodes agree with ONNX Runtime")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
