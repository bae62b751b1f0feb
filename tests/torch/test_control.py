import pytest
import torch
from support import agree, compiled, randn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan


def test_cond_runs_only_the_branch_that_is_taken():
    def function(x, index):
        return torch.cond(
            index < x.shape[0], lambda x: x[index[None]].sin().sum(0), lambda x: x.sin().sum(0) * x.shape[0], (x,)
        )

    agree(function, (randn(4, 3), torch.tensor(1)), (randn(5, 3), torch.tensor(9)))


def test_branches_may_give_different_sizes():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x[:2].clone(), lambda x: x.repeat(2), (x,)) + 1

    agree(function, (torch.ones(5),), (-torch.ones(7),))


def test_while_loop_carries_tensors_and_integers():
    def function(x, limit):
        return torch.while_loop(lambda i, x: x.sum() < limit, lambda i, x: (i + 1, x * 2), (0, x))

    agree(function, (torch.ones(3), torch.tensor(20.0)), (torch.ones(5), torch.tensor(1.0)))


def test_while_loop_has_a_gradient():
    def function(x, w, trips):
        return torch.while_loop(lambda i, x: i < trips, lambda i, x: (i + 1, (x @ w).tanh()), (torch.tensor(0), x))[1]

    agree(function, (randn(2, 3), randn(3, 3), torch.tensor(3)), (randn(4, 3), randn(3, 3), torch.tensor(1)))


def test_scan_and_map_have_gradients():
    def function(h, xs, w):
        def cell(h, x):
            h = (h @ w + x).tanh()
            return h, h * 2

        return scan(cell, h, xs), map_rows(lambda x, w: (x @ w).sin(), xs, w)

    agree(function, (randn(2, 3), randn(5, 2, 3), randn(3, 3)), (randn(4, 3), randn(6, 4, 3), randn(3, 3)))


def test_a_body_that_symprim_cannot_take_runs_in_eager():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: torch.linalg.matrix_exp(x), lambda x: x.cos(), (x,)) + 1

    x = torch.ones(2, 2)
    with pytest.warns(UserWarning, match="cond .*linalg_matrix_exp"):
        torch.testing.assert_close(compiled(function, fallback=True)(x), function(x))
