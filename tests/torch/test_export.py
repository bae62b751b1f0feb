import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim, export

import symprim
from symprim.torch import to_function


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.norm = torch.nn.Linear(4, 6), torch.nn.LayerNorm(6)
        self.register_buffer("shift", torch.randn(6))

    def forward(self, x, pairs):
        y = self.norm(self.project(x) + self.shift)[None, None]
        return F.scaled_dot_product_attention(y, y, y, is_causal=True)[0, 0] + pairs.view(-1, 2).sum(1, keepdim=True)


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture(scope="module")
def exported():
    model, n = Model(), Dim("n")
    return model, to_function(export(model, (torch.randn(5, 4), torch.randn(10)), dynamic_shapes=({0: n}, {0: 2 * n})))


def test_one_function_serves_every_size(exported, tmp_path):
    model, function = exported
    function.save(tmp_path / "model.prim")
    program = symprim.load(tmp_path / "model.prim").compile()
    for n in 1, 3, 9:
        x, pairs = torch.randn(n, 4), torch.randn(2 * n)
        np.testing.assert_allclose(program(x=x, pairs=pairs)[0], model(x, pairs).detach(), atol=1e-5)
    assert "attention(" in str(function) and "test_export.py" in str(function)


def test_parameters_are_trainable_weights(exported):
    model, function = exported
    assert function.weights().keys() == dict(model.named_parameters()).keys()
    x, pairs, dy = torch.randn(3, 4), torch.randn(6), torch.randn(3, 6)
    (expected,) = torch.autograd.grad(model(x, pairs), model.project.weight, dy)
    np.testing.assert_allclose(function.grad(["project.weight"]).compile()(x, pairs, dy)[1], expected, atol=1e-4)


def test_it_can_be_swept():
    layer = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Tanh())
    trials = to_function(export(layer, (torch.randn(5, 4),), dynamic_shapes=({0: Dim("n")},))).sweep()
    assert {trial.outcome for trial in trials} == {"passed"}


def test_it_lowers_to_standalone_c(exported, tmp_path):
    exported[1].save(tmp_path / "model.c")
    subprocess.run(["cc", "-fsyntax-only", tmp_path / "model.c"], check=True)


def test_updates_are_results_and_a_seed_is_an_input():
    model, x = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Dropout()), torch.randn(50, 3)
    function = to_function(export(model, (x,)))
    program = function.compile()
    y, mean, variance, count = program(x, seed=1)
    expected = model[0](x).detach().numpy()
    np.testing.assert_allclose(y, np.where(y == 0, 0, 2 * expected), atol=1e-5)
    np.testing.assert_allclose([mean, variance], [model[0].running_mean, model[0].running_var], atol=1e-6)
    assert count == 1 and not np.array_equal(y, program(x, seed=2)[0]) and "new.0.running_mean" in str(function)


def test_refusals_name_their_cause():
    with pytest.raises(symprim.Error, match="cannot compile linalg_matrix_exp"):
        to_function(export(Calls(torch.linalg.matrix_exp), (torch.ones(2, 2),)))
    with pytest.raises(symprim.Error, match="torch.export.export, not Linear"):
        to_function(torch.nn.Linear(1, 1))


def test_the_manual(tmp_path, monkeypatch):
    blocks = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/guides/torch.md").read_text(), re.DOTALL
    )
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks), {})
    assert symprim.load("model.prim").compile()(np.ones((3, 4), np.float32))[0].shape == (3, 1)


@pytest.mark.quick
def test_the_readme():
    (block,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.DOTALL)
    model = torch.nn.Linear(4, 1)
    exec(block, {"model": model, "x": torch.ones(3, 4)})
    assert model.weight.grad.tolist() == [[3, 3, 3, 3]]
