"""Builds SmolLM2 from its published weights, and generates text with its key-value cache updated in place.

usage: generate.py QUESTION
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes  # noqa: F401 (it gives NumPy the bfloat16 that the weights have)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import symprim
from symprim import Value, ops

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
LAYERS, KEY_HEADS = CONFIG["num_hidden_layers"], CONFIG["num_key_value_heads"]
FEATURES = CONFIG["hidden_size"] // CONFIG["num_attention_heads"]
CACHES = [f"{kind}.{layer}" for layer in range(LAYERS) for kind in ("keys", "values")]


def build_step() -> symprim.Function:
    """Takes n tokens, the count of those before them, and the caches. Gives the next token, and the caches."""
    builder = symprim.Builder()
    tokens = builder.parameter("tokens", "i64", ["n"])
    start = builder.bind(builder.parameter("start", "i64", []), "past")
    caches = {name: builder.parameter(name, "f32", [KEY_HEADS, "capacity", FEATURES]) for name in CACHES}
    n = tokens.shape[0]
    end = start + n
    builder.check((n > 0) & (start >= 0) & (end <= builder.dim("capacity")), "the tokens must fit the cache")

    # The weights stay in bf16, and widen as they are multiplied.
    arrays = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    weights = {name: ops.cast(builder.weight(name, array), dtype="f32") for name, array in arrays.items()}

    def norm(x: Value, name: str) -> Value:
        return ops.rms_norm(x, weights[f"model.{name}.weight"], epsilon=CONFIG["rms_norm_eps"])

    def linear(x: Value, name: str) -> Value:
        return x @ ops.transpose(weights[f"model.{name}.weight"], perm=[1, 0])

    def heads(x: Value) -> Value:
        return ops.transpose(ops.reshape(x, shape=[n, x.shape[1] // FEATURES, FEATURES]), perm=[1, 0, 2])

    def remember(rows: Value, name: str) -> Value:
        """Writes the new rows, and gives the part of the cache that is in use."""
        caches[name] = ops.slice_scatter(caches[name], rows, axis=1, start=start, end=end)
        return ops.slice(caches[name], axes=[1], starts=[0], ends=[end])

    speeds = CONFIG["rope_theta"] ** (-builder.apply("arange", end=FEATURES, step=2, dtype="f32") / FEATURES)
    angles = ops.unsqueeze(ops.arange(start=start, end=end, dtype="f32"), axis=1) * speeds
    cos, sin = ops.cos(angles), ops.sin(angles)

    x = ops.embedding(tokens, weights["model.embed_tokens.weight"])
    for i in range(LAYERS):
        h = norm(x, f"layers.{i}.input_layernorm")
        q, k, v = (heads(linear(h, f"layers.{i}.self_attn.{name}_proj")) for name in "qkv")
        q, k = ops.rotary_embedding(q, cos, sin), ops.rotary_embedding(k, cos, sin)
        h = ops.attention(q, remember(k, f"keys.{i}"), remember(v, f"values.{i}"), causal=True, offset=start)
        x += linear(ops.reshape(ops.transpose(h, perm=[1, 0, 2]), shape=x.shape), f"layers.{i}.self_attn.o_proj")

        h = norm(x, f"layers.{i}.post_attention_layernorm")
        gate, up = linear(h, f"layers.{i}.mlp.gate_proj"), linear(h, f"layers.{i}.mlp.up_proj")
        x += linear(ops.swiglu(gate, up), f"layers.{i}.mlp.down_proj")

    last = norm(ops.slice(x, axes=[0], starts=[n - 1], ends=[n]), "norm")
    token = ops.argmax(linear(last, "embed_tokens"), axis=1)
    return builder.finish(token=token, **{f"next {name}": cache for name, cache in caches.items()})


def compile_step() -> symprim.Program:
    """Each cache is donated, so a step writes its new rows and copies nothing."""
    return build_step().compile(donate={name: f"next {name}" for name in CACHES})


def generate(step: symprim.Program, prompt: list[int], most: int) -> Iterator[int]:
    """One program reads the whole prompt, and then each token that it gave."""
    caches = {name: np.empty((KEY_HEADS, len(prompt) + most, FEATURES), np.float32) for name in CACHES}
    tokens, start = prompt, 0
    for _ in range(most):
        token = step(tokens, start, **caches)[0].item()
        yield token
        if token == CONFIG["eos_token_id"]:
            return
        tokens, start = [token], start + len(tokens)


def main(question: str) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    prompt = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
    print(tokenizer.decode(list(generate(compile_step(), prompt, most=100))))


if __name__ == "__main__":
    main(*sys.argv[1:])
