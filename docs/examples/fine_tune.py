"""Fine-tunes a sentence encoder with Adam, in one compiled step, and runs the saved model in ONNX Runtime.

usage: fine_tune.py OUT.onnx
"""

import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import symprim
from symprim import ops

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Each op's name must learn to find its own meaning.
PAIRS = {
    "erf": "the integral of the bell curve",
    "glu": "one half gates the other",
    "tril": "zero above the diagonal",
    "argsort": "the positions that put a row in order",
    "einsum": "a contraction written with letters",
    "unfold": "sliding windows",
    "lerp": "a point between two ends",
    "cumsum": "a running total",
}


def with_loss(model: symprim.Function) -> symprim.Function:
    """The batch holds the names, and then their meanings."""
    builder = symprim.Builder()
    inputs = {x.name: builder.parameter(x.name, "i64", ["2 * pairs", "tokens"]) for x in model.parameters}
    (hidden,) = builder.call(model, **inputs)
    mask = ops.unsqueeze(ops.cast(inputs["attention_mask"], dtype="f32"), axis=-1)
    pooled = ops.sum(hidden * mask, axis=1)
    names, meanings = ops.split(pooled * ops.rsqrt(ops.sum(pooled * pooled, axis=1, keepdim=True)), num=2)
    scores = 20 * names @ ops.transpose(meanings, perm=[1, 0])
    return builder.finish(loss=ops.cross_entropy(scores, ops.arange(end=names.shape[0])))


def adam_step(loss: symprim.Function, rate: float) -> symprim.Function:
    """Takes the batch, the count of steps, and each weight and its moments. Gives the loss, and their next values."""
    builder, weights, lifted = symprim.Builder(), list(loss.weights()), loss.lift_weights()
    inputs = {x.name: builder.parameter(x.name, x.dtype, [str(size) for size in x.shape]) for x in lifted.parameters}
    value, *gradients = builder.call(lifted.grad(weights), **inputs, dloss=1)
    step, updated = builder.parameter("step", "f32", []), {}
    for name, gradient in zip(weights, gradients, strict=True):
        mean = 0.9 * builder.parameter(f"{name}.mean", "f32", gradient.shape) + 0.1 * gradient
        square = 0.999 * builder.parameter(f"{name}.square", "f32", gradient.shape) + 0.001 * gradient * gradient
        change = mean / (1 - 0.9**step) / (ops.sqrt(square / (1 - 0.999**step)) + 1e-8)
        updated[f"next {name}"] = inputs[name] - rate * change
        updated[f"next {name}.mean"], updated[f"next {name}.square"] = mean, square
    return builder.finish(loss=value, **updated)


def count_matches(path: str, batch: dict[str, np.ndarray]) -> int:
    (hidden,) = onnxruntime.InferenceSession(path).run(None, batch)
    pooled = (hidden * batch["attention_mask"][..., None]).sum(axis=1)
    names, meanings = np.split(pooled / np.linalg.norm(pooled, axis=1, keepdims=True), 2)
    return int(((names @ meanings.T).argmax(axis=1) == np.arange(len(names))).sum())


def main(out: str) -> None:
    path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    texts = tokenizer.encode_batch([*PAIRS, *PAIRS.values()])
    batch = {
        "input_ids": np.array([text.ids for text in texts]),
        "attention_mask": np.array([text.attention_mask for text in texts]),
        "token_type_ids": np.array([text.type_ids for text in texts]),
    }

    model = symprim.load(path)
    loss = with_loss(model)
    weights = loss.weights()
    state = weights | {
        f"{name}.{moment}": np.zeros_like(w) for name, w in weights.items() for moment in ("mean", "square")
    }
    train = adam_step(loss, rate=2e-5).compile(donate={name: f"next {name}" for name in state})
    for step in range(1, 13):
        print(f"step {step}: loss {train.named(**batch, **state, step=step)['loss']:.4f}")
    model.with_weights(weights).save(out)

    before, after = count_matches(path, batch), count_matches(out, batch)
    print(f"In ONNX Runtime, {before} of {len(PAIRS)} names found their meaning before, and {after} do now.")
    if after < len(PAIRS):
        sys.exit("the model did not learn them all")


if __name__ == "__main__":
    main(*sys.argv[1:])
