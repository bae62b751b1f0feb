"""Programs for the cases that do not fit on one line."""

import paddle


def whole(x):
    """x rounded, with the gradient of x."""
    return x.round().detach() + (x - x.detach())


def in_place(x):
    y = x * 2
    y = y.add_(x)
    return y.scale_(3)


def cut_gradient(x):
    y = x * 2
    y.stop_gradient = True
    with paddle.no_grad():
        z = x.sin()
    return x * y * z


def set_slices(x, row):
    y = x * 1
    y[0] = row
    y[1:, ::2] = 2.5
    y[-1, 3:0:-2] = row[:2]
    y[..., None, 1] = row[3]
    return y


def set_by_index(x, index, row):
    y = x * 1
    y[index] = row
    return y


def set_by_mask(x):
    y = x * 1
    y[y > 0] = 0.5
    return y


def branch(x):
    if x.sum() > 0:
        y, z = x * 2, x.sum(0)
    else:
        y, z = x.sin(), x[0]
    return y + z


def branch_on_size(x):
    if paddle.shape(x)[0] > 2:
        x = x[2:] * x[-1]
    return x


def branch_in_place(x):
    y = x * 1
    if x.sum() > 0:
        y[0] = 3.0
    return y * x


def loop_over_rows(x):
    h = x[0]
    for t in range(paddle.shape(x)[0]):
        h = paddle.tanh(h + x[t])
    return h


def loop_until_small(x):
    while x.abs().max() > 0.3:
        x = x.sin() * 0.7
    return x


def loop_with_break(x):
    total = x[0] * 0
    for t in range(paddle.shape(x)[0]):
        total = total + x[t] ** 2
        if total.sum() > 5:
            break
    return total


def nested_loops(x):
    total = x[0] * 0
    for i in range(paddle.shape(x)[0]):
        row = x[i]
        while row.abs().max() > 0.5:
            row = row * 0.5
        total = total + row.sin()
    return total


def loop_that_appends(x):
    h, rows = x[0], []
    for t in range(paddle.shape(x)[0]):
        h = paddle.tanh(h + x[t])
        rows.append(h)
    return paddle.stack(rows)


def loop_that_grows(x):
    y = x * 1
    for _ in range(paddle.shape(x)[0]):
        y = paddle.concat([y, y[-1:] * 2])
    return y


def loop_that_assigns(x):
    y = paddle.zeros_like(x)
    for t in range(paddle.shape(x)[0]):
        y[t] = x[t] * y[t - 1].clone() + 1
    return y


def loop_with_layer(layer, x):
    for _ in range(paddle.shape(x)[0]):
        x = layer(x).tanh()
    return x


def branch_with_new_name(x):
    if x.sum() > 0:
        scaled = x * 3
        x = scaled.sin()

    return x * 2


def list_of_tensors(x):
    array = paddle.tensor.create_array("float32")
    for i in range(3):
        paddle.tensor.array_write(x * (i + 1), paddle.full([1], i, "int64"), array)
    paddle.tensor.array_write(x.sin(), paddle.full([1], 1, "int64"), array)
    last = paddle.tensor.array_read(array, paddle.full([1], 2, "int64"))
    return paddle.concat(array, 1), last
