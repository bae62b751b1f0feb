"""Writes the ONNX files that models.py cannot fetch. Each function runs in a process of its own."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any


def export(path: Path, network: Any, call: Callable[..., Any], *inputs: tuple[Any, list[int | str]]) -> None:
    """Each input is a type and its dims, of which the named ones are dynamic."""
    import torch

    whole = torch.nn.Sequential(network).eval()
    whole.forward = call
    names = [f"input{i}" for i in range(len(inputs))]
    examples = [torch.ones([3 * len(d) if isinstance(d, str) else d for d in dims], dtype=t) for t, dims in inputs]
    axes = [{axis: dim for axis, dim in enumerate(dims) if isinstance(dim, str)} for _, dims in inputs]
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            whole,
            tuple(examples),
            path,
            input_names=names,
            dynamic_axes=dict(zip(names, axes, strict=True)),
            dynamo=False,
        )


def export_classifier(path: Path, network: Any) -> None:
    """The weights are random, so the statistics of a batch keep the activations in range."""
    import torch

    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    network.train()(torch.randn(8, 3, 96, 96))
    export(path, network, lambda image: network(image).logits, (torch.float32, ["n", 3, "image_height", "image_width"]))


def resnet18(path: Path) -> None:
    from transformers import ResNetConfig, ResNetForImageClassification

    layout = ResNetConfig(layer_type="basic", hidden_sizes=[64, 128, 256, 512], depths=[2] * 4, num_labels=1000)
    export_classifier(path, ResNetForImageClassification(layout))


def mobilenet(path: Path) -> None:
    from transformers import MobileNetV1Config, MobileNetV1ForImageClassification

    export_classifier(path, MobileNetV1ForImageClassification(MobileNetV1Config(num_labels=1000, tf_padding=False)))


def gru(path: Path) -> None:
    import torch

    network = torch.nn.GRU(80, 192, num_layers=2, bidirectional=True)
    export(path, network, lambda frames: network(frames)[0], (torch.float32, ["t", "n", 80]))


def distilgpt2(path: Path) -> None:
    """New tokens and the cache go in; the last token's logits and the longer cache come out."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    network = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")

    def step(tokens: Any, *past: Any) -> list[Any]:
        cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        new, old = tokens.shape[1], past[0].shape[2]
        places, mask = torch.arange(old, old + new), torch.full((1, 1, new, old + new), -1e30).triu(old + 1)
        outcome = network(tokens, past_key_values=cache, attention_mask=mask, cache_position=places, logits_to_keep=1)
        return [outcome.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]

    export(path, network, step, (torch.int64, [1, "new"]), *[(torch.float32, [1, 12, "past", 64])] * 12)
