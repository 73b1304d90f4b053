"""The backward pass that gives all three gradients in one kernel, against float64."""

import numpy as np
import pytest
import test_attention
from attention_reference import BF16, Model, assert_close, attend, call, gallery_model
from test_attention import FAMILIES, compare, only_on, operands

from nereid.attention import Packing, backward, forward

backend = test_attention.backend


def both_passes(backend, model, q, k, v, d_out, learnt=(), **options):
    variant = model.variant, model.extra
    results = call(forward, backend, q, k, v, *variant, return_lse=not model.activation, **options)
    out, lse = (results, None) if model.activation else results
    return out, lse, *call(backward, backend, d_out, q, k, v, out, lse, *variant, learnt=learnt, deterministic=False, **options)


def check(backend, model, *tensors):
    compare(both_passes(backend, model, *tensors), attend(model, *tensors), tensors[0].dtype)


def test_many_programs_add_to_each_query(backend):
    check(backend, gallery_model("causal", 1, 2, 270, 64), *operands(1, 2, 1, 270, 270, 64, 64))


@pytest.mark.parametrize("name", ["soft_cap", "document", "sigmoid", "rotary", "dropout", "selected_blocks"])
def test_gallery(backend, name):
    only_on(backend, "sm_90a", "gfx942")
    check(backend, gallery_model(name, 2, 2, 150, 32), *operands(2, 2, 1, 150, 150, 32, 32))


@pytest.mark.parametrize("size, value_size", [(128, 128), (80, 20), (3, 5), (256, 256), (320, 64)])
def test_head_sizes(backend, size, value_size):
    only_on(backend, *FAMILIES)
    check(backend, Model(), *operands(1, 2, 1, 70, 150, size, value_size, BF16))


@pytest.mark.parametrize("size, value_size", [(128, 128), (80, 20)])
def test_many_keys_on_warp_groups(backend, size, value_size):
    only_on(backend, "sm_90a")
    check(backend, Model(), *operands(1, 2, 1, 70, 4100, size, value_size, BF16))


@pytest.mark.parametrize("queries, keys", [(0, 5), (5, 0), (1, 140)])
def test_short_sequences(backend, queries, keys):
    only_on(backend, "sm_90a", "gfx942")
    check(backend, Model(), *operands(2, 2, 1, queries, keys, 32, 32))


def test_packed_sequences(backend):
    only_on(backend, "sm_90a", "gfx942")
    starts = [np.cumsum([0, *lengths], dtype=np.int32) for lengths in ([130, 0, 1, 7, 70], [140, 3, 1, 0, 257])]
    q, k, v, d_out = operands(1, 2, 1, starts[0][-1], starts[1][-1], 32, 32)
    results = both_passes(backend, Model(), q, k, v, d_out, packing=Packing(*starts, 130, 257))
    pieces = (np.split(x, starts[side][1:-1], 2) for x, side in [(q, 0), (k, 1), (v, 1), (d_out, 0)])
    compare(results, [np.concatenate(parts, 2) for parts in zip(*(attend(Model(), *one) for one in zip(*pieces)))], q.dtype)


def test_an_extra_is_learnt_beside_it(backend):
    only_on(backend, "sm_90a", "gfx942")
    model, (q, k, v, d_out) = gallery_model("sinks", 1, 2, 150, 32), operands(1, 2, 1, 150, 150, 32, 32)
    *results, d_sinks = both_passes(backend, model, q, k, v, d_out, learnt=model.extra)
    out, lse, *_ = expected = attend(model, q, k, v, d_out)
    compare(results, expected, q.dtype)
    assert_close("the gradient of the sinks", d_sinks, -(np.exp(model.extra[0][:, None] - lse) * (out * d_out).sum(3)).sum((0, 2)), q.dtype)
