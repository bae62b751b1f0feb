"""Ops that are no more than a formula of others, for which PyTorch's own formula serves."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.utils._pytree import tree_leaves

from .table import DTYPES, RULES, name_of

NAMES = """
    addr aminmax block_diag count_nonzero diag_embed dist _euclidean_dist isin linalg_cross narrow_copy norm renorm
    rot90 trace tril_indices triu_indices _chunk_cat linspace logspace nansum nan_to_num mvlgamma
    deg2rad rad2deg frac heaviside isneginf isposinf logaddexp2 logit logit_backward sinc xlogy
    special_entr special_xlog1py special_log_ndtr
    celu hardshrink hardshrink_backward softshrink softshrink_backward hardsigmoid_backward hardswish_backward
    _prelu_kernel_backward rrelu_with_noise_functional rrelu_with_noise_backward
    binary_cross_entropy_backward multi_margin_loss multilabel_margin_loss_forward
    smooth_l1_loss smooth_l1_loss_backward soft_margin_loss soft_margin_loss_backward
    _batch_norm_no_update _batch_norm_with_update_functional batch_norm_backward _fused_rms_norm_backward
    _weight_norm_interface _addmm_activation _unsafe_masked_index _unsafe_masked_index_put_accumulate
    affine_grid_generator channel_shuffle pixel_shuffle pixel_unshuffle col2im im2col max_unpool2d max_unpool3d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
    cauchy geometric log_normal
"""


def is_ordinary(tensor: torch.Tensor) -> bool:
    return tensor.dtype in DTYPES and tensor.layout == torch.strided and not tensor.is_nested


def _for_ordinary_tensors(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """Any other call runs in eager, where it is best left whole."""

    def decompose(*arguments: Any, **options: Any) -> Any:
        tensors = (x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor))
        return decomposition(*arguments, **options) if all(map(is_ordinary, tensors)) else NotImplemented

    return decompose


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    found = get_decompositions(
        [getattr(torch.ops.aten, name) for name in NAMES.split() if hasattr(torch.ops.aten, name)]
    )
    return {op: _for_ordinary_tensors(rule) for op, rule in found.items() if name_of(op) not in RULES}
