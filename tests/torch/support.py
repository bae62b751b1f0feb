"""Compares the back end with eager PyTorch."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def compiled(function, dynamic=True, fallback=False):
    return torch.compile(function, backend="symprim", dynamic=dynamic, fullgraph=True, options={"fallback": fallback})


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def twin(x):
    """With the same strides, in memory of its own."""
    if x.layout != torch.strided:
        return x.detach().clone().requires_grad_(x.requires_grad)
    copy = x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def outcome(function, arguments, weights=()):
    """The results, the arguments afterwards, and the gradients for fixed cotangents."""
    arguments = tree_map_only(torch.Tensor, twin, arguments)
    results = tree_leaves(function(*arguments))
    sources = [x for x in [*tree_leaves(arguments), *weights] if getattr(x, "requires_grad", False)]
    smooth = [y for y in results if getattr(y, "requires_grad", False)]
    cotangents = [torch.arange(y.numel()).cos().reshape(y.shape).to(y.dtype) for y in smooth]
    gradients = torch.autograd.grad(smooth, sources, cotangents, materialize_grads=True) if smooth and sources else ()
    tensors = [x for x in tree_leaves(arguments) if isinstance(x, torch.Tensor)]
    return {"results": results, "arguments": tensors, "gradients": gradients}


def agree(function, *calls, tolerance=1e-4, **options):
    """Compiles once, and compares each call's outcome. Returns the last one's results."""
    program = compiled(function, **options)
    weights = list(function.parameters()) if isinstance(function, torch.nn.Module) else ()
    for arguments in calls:
        found, expected = outcome(program, arguments, weights), outcome(function, arguments, weights)
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    return found["results"]
