"""The gradients of a variant's own tensors, against central differences in float64."""

from dataclasses import replace

import numpy as np
import pytest
import test_attention
from attention_reference import BF16, Model, assert_close, attend, call, gallery_model
from test_attention import compare, only_on, operands, random, variant

from nereid.attention import Packing, backward, forward

STEP = 1e-6
backend = test_attention.backend


def run(backend, model, learnt, q, k, v, d_out, d_lse=None, **options):
    results = call(forward, backend, q, k, v, model.variant, model.extra, return_lse=not model.activation, **options)
    out, lse = (results, None) if model.activation else results
    return out, lse, *call(backward, backend, d_out, q, k, v, out, lse, model.variant, model.extra, learnt=learnt,
                           d_lse=d_lse, **options)


def differences(loss, table):
    """`loss` reads `table`, which is float64 and is changed in place."""
    gradient = np.zeros(table.shape)
    for index in np.ndindex(table.shape):
        middle = table[index]
        for sign in (1, -1):
            table[index] = middle + sign * STEP
            gradient[index] += sign * loss() / (2 * STEP)
        table[index] = middle
    return gradient


def loss_of(model, q, k, v, d_out, d_lse=None, **options):
    out, lse = attend(model, q, k, v, **options)
    return (out * d_out).sum() + (0 if d_lse is None else (lse * d_lse).sum())


def check(backend, model, tables, *inputs, stored=np.float32):
    """The model's hooks read `tables`, and its extras are made of copies of them."""
    copies = [x.astype(stored) for x in tables]
    swap = lambda x: tuple(map(swap, x)) if isinstance(x, tuple) else dict(zip(map(id, tables), copies)).get(id(x), x)
    results = run(backend, replace(model, extra=swap(model.extra)), copies, *inputs)
    compare(results, attend(model, *inputs), np.float16)
    for index, (got, table) in enumerate(zip(results[5:], tables, strict=True)):
        assert got.dtype == stored
        assert_close(f"the gradient of table {index}", got, differences(lambda: loss_of(model, *inputs), table),
                     np.float16 if stored == np.float32 else stored)


def tables_of(*shapes):
    return [x.astype(np.float64) for x in random(BF16, *shapes, spread=0.5)]


@pytest.mark.parametrize("name", ["forgetting", "learnable_sink", "relative_bias", "alibi", "rotary"])
def test_gallery(backend, name):
    if name not in ("forgetting", "learnable_sink"):
        only_on(backend, "sm_90a", "gfx942")
    length = {"forgetting": 70, "relative_bias": 100}.get(name, 200)
    model = gallery_model(name, 1, 2, length, 16, np.float64)
    check(backend, model, model.extra[:1], *operands(1, 2, 1, length, length, 16, 16), *random(np.float32, (1, 2, length)))


def test_every_hook_branches_and_masked_loads(backend):
    """The logarithm is NaN where the mask hides it, and `scales` is in the extras twice."""
    only_on(backend, "sm_90a", "gfx942")
    rates, buckets, scales, unused = tables = tables_of(2, 8, 12, 3)
    model = Model(variant("""
def mask(batch, head, q_pos, k_pos, extra):
    return k_pos <= q_pos
def score(value, batch, head, q_pos, k_pos, extra):
    if head == 1:
        value *= tl.exp(tl.load(extra[0] + 1))
    row = tl.broadcast_to(tl.load(extra[1][0] + tl.arange(0, 8))[None, :], (value.shape[0], 8))
    return value + tl.gather(row, (q_pos + k_pos) % 8, 1) + tl.load(extra[0]) * tl.log(q_pos - k_pos + 1.0)
def weight(batch, head, q_pos, k_pos, extra):
    return tl.load(extra[1][0] + k_pos, mask=k_pos < 8, other=tl.load(extra[0]) + 1)
def value(x, batch, head, position, channel, extra):
    return x * tl.load(extra[1][1] + channel)
def output(x, batch, head, position, channel, extra):
    return x * tl.sigmoid(x + tl.load(extra[2] + channel))
"""), (rates, (buckets, scales), scales, unused), mask=lambda b, h, i, j: j <= i,
        score=lambda x, b, h, i, j: x * np.exp(rates[1] * h) + buckets[(i + j) % 8] + rates[0] * np.log(i - j + 1.0),
        weight=lambda b, h, i, j: np.where(j < 8, buckets[j % 8], rates[0] + 1),
        value=lambda x, b, h, i, d: x * scales[d], output=lambda x, b, h, i, d: x / (1 + np.exp(-x - scales[d])))
    check(backend, model, tables, *operands(2, 2, 1, 40, 50, 16, 12))


def test_an_activation_and_a_transposed_table_of_bfloat16(backend):
    only_on(backend, "sm_90a", "gfx942")
    bias = tables_of((9, 5))[0].T
    model = Model(variant("""
def activation(value, batch, head, q_pos, k_pos, extra):
    return tl.sigmoid(value + tl.load(extra[0] + q_pos + 5 * k_pos))
"""), (bias,), activation=lambda x, b, h, i, j: 1 / (1 + np.exp(-x - bias[i, j])))
    check(backend, model, [bias], *operands(2, 2, 1, 5, 9, 16, 16), stored=BF16)


def test_packed_and_empty_sequences(backend):
    only_on(backend, "sm_90a", "gfx942")
    starts, inputs = np.int32([0, 30, 30, 170]), operands(1, 2, 1, 170, 170, 16, 16)
    model, exact = (gallery_model("learnable_sink", 3, 2, 60, 16, real) for real in (np.float32, np.float64))
    got = run(backend, model, model.extra[:1], *inputs, packing=Packing(starts, starts, 140, 140))[5]
    loss = lambda: sum(loss_of(exact, *one) for one in zip(*(np.split(x, starts[1:-1], 2) for x in inputs)))
    assert_close("the sinks' gradient", got, differences(loss, exact.extra[0]), np.float16)
    assert run(backend, model, model.extra[:1], *operands(1, 2, 1, 0, 0, 16, 16))[5].tolist() == [0, 0]


def test_sums_are_exact_and_so_have_no_order(backend):
    """With one key, a weight of 1 and gradients of 1, each batch entry adds its own row of `factors`."""
    only_on(backend, "sm_90a", "gfx942")
    factors = np.float32([[1e30, 1e-30, 3e38, np.inf, -np.inf, np.inf, np.nan, -0.1], [1.5, 2e-30, 3e38, 1, 1, -np.inf, 0, 1],
                          [-1e30, -7e-30, -3e38, np.inf, 1, 1, 0, 2**-30]])
    table, ones = np.zeros(8, np.float32), np.ones((3, 1, 1, 8), np.float16)
    model = Model(variant("""
def output(x, batch, head, position, channel, extra):
    return x + tl.load(extra[0] + channel) * tl.load(extra[1] + batch * 8 + channel)
"""), (table, factors))
    with np.errstate(invalid="ignore"):
        expected = np.float32([1.5, *factors.astype(np.float64).sum(0)[1:]])
    np.testing.assert_array_equal(run(backend, model, [table], ones, ones, ones, ones)[5], expected)
