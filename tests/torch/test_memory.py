"""Strides, aliasing and updates."""

import pytest
import torch
from support import agree, compiled, randn


def layouts(n):
    base = torch.randn(n, 6, 7)
    return base.permute(2, 0, 1), base[:, 1:4, 2:], base[1:, :, 3], base[:, :1].expand(n, 4, 7), base.unfold(2, 3, 1)


@pytest.mark.quick
def test_inputs_have_any_strides():
    agree(lambda *xs: [x.cos() for x in xs], layouts(4), layouts(9))


def test_no_input_is_copied():
    function, inputs = compiled(lambda *xs: sum(x.sum() for x in xs)), layouts(4)
    function(*inputs)
    with torch.profiler.profile(acc_events=True) as profile:
        function(*inputs)
    names = {event.name for event in profile.events()}
    assert "aten::empty" in names and not names & {"aten::copy_", "aten::clone", "aten::sum"}


def test_a_negated_view_and_a_gradient_without_memory_are_read():
    x = torch.randn(4, dtype=torch.complex64).conj().imag
    torch.testing.assert_close(compiled(lambda x: x + 1, dynamic=False)(x), x + 1)
    y = randn(4)
    compiled(lambda y: y * 2, dynamic=False)(y).backward(torch._efficientzerotensor(4))
    assert y.grad.tolist() == [0] * 4


def test_results_have_the_recorded_strides():
    def function(x, image):
        gaps = torch.select_scatter(x[:, ::2], x[:, 0], 1, 2)
        return x.t() * 2, (x + 1)[1:, ::2], x.exp()[:1].expand(5, -1), image.relu(), gaps, x[:, None].sin()

    for rows in 4, 9:
        arguments = torch.randn(rows, 6), torch.randn(2, 3, rows, 5).contiguous(memory_format=torch.channels_last)
        for found, expected in zip(compiled(function)(*arguments), function(*arguments), strict=True):
            torch.testing.assert_close(found, expected, check_stride=True)
            assert found.storage_offset() == expected.storage_offset()


@pytest.mark.quick
def test_a_view_is_a_view_and_a_copy_is_a_copy():
    def function(x):
        y = x + 1
        return x[1], x * 1, x.clone(), y, y.t(), x + 1

    x = torch.randn(3, 4)
    storages = [y.untyped_storage().data_ptr() for y in (x, *compiled(function)(x))]
    assert [storages.index(each) for each in storages] == [0, 0, 2, 3, 4, 4, 6]


def test_inputs_are_updated_in_place():
    def function(cache, row, at, a, b, columns):
        old = cache.sum()
        cache.index_copy_(0, at, row)
        first = a.clone()
        a.copy_(b.flip(0))
        b.copy_(first)
        columns.mul_(2)
        return old, cache * 2

    def arguments(n):
        return (
            torch.randn(n, 3),
            torch.randn(1, 3),
            torch.tensor([2]),
            torch.randn(7),
            torch.randn(7),
            torch.randn(n, 8).t(),
        )

    agree(function, arguments(4), arguments(9))
    function, given = compiled(function), arguments(4)
    function(*given)
    with torch.profiler.profile(acc_events=True) as profile:
        function(*given)
    assert "aten::copy_" not in {event.name for event in profile.events()}


@pytest.mark.quick
def test_inputs_that_share_memory_are_updated_as_in_eager():
    def function(whole, part, gaps):
        whole.add_(1)
        gaps.mul_(3)
        return part * 2

    found, expected = torch.arange(12.0), torch.arange(12.0)
    y = compiled(function, dynamic=False)(found[:8], found[2:5], found[8::2])
    torch.testing.assert_close((y, found), (function(expected[:8], expected[2:5], expected[8::2]), expected))


def test_an_update_invalidates_what_autograd_saved():
    x = randn(3).clone()
    y = x.sin()
    with torch.no_grad():
        compiled(lambda x: x.mul_(2))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_as_strided_addresses_the_storage():
    def function(x):
        return x.as_strided((2, 2), (1, 3), 1) + 1, (x.t() * 2).as_strided((3,), (2,), 1).sin()

    agree(function, (torch.randn(5, 4)[1:].requires_grad_(),), dynamic=False)
