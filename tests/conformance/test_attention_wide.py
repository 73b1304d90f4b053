"""Heads of more than 256 channels, and latent attention, against float64."""

import ml_dtypes
import numpy as np
import pytest
import test_attention
import test_attention_extras
from attention_reference import BF16, Model, gallery_model
from test_attention import check, check_decoding, only_on, operands, random, variant

backend = test_attention.backend


def test_latent_training(backend):
    q, k, _, d_out = operands(1, 2, 1, 20, 20, 576, 512, BF16)
    check(backend, gallery_model("latent", 1, 2, 20, 576), q, k, k[..., :512], d_out)


def test_latent_decoding(backend):
    check_decoding(backend, gallery_model("latent", 2, 5, 70, 576), [70, 3], tokens=2, size=576, heads=(5, 1),
                   values=lambda k, _: k[..., :512])


@pytest.mark.parametrize("size, value_size", [(300, 24), (40, 260)])
def test_one_side_is_wide(backend, size, value_size):
    only_on(backend, "sm_90a", "gfx942")
    check(backend, gallery_model("causal", 1, 1, 1, 2), *operands(1, 1, 1, 140, 150, size, value_size))


def test_an_output_hook_and_a_learnt_sink(backend):
    only_on(backend, "sm_90a", "gfx942")
    (sinks,) = tables = test_attention_extras.tables_of(2)
    model = Model(variant("""
def sink(batch, head, q_pos, extra):
    return tl.load(extra[0] + head)
def output(x, batch, head, position, channel, extra):
    return x + tl.sum(x * x, 1)[:, None] / 64
"""), (sinks,), sink=lambda b, h, i: sinks[h], output=lambda x, *_: x + (x * x).sum(3, keepdims=True) / 64)
    test_attention_extras.check(backend, model, tables, *operands(1, 2, 1, 9, 20, 272, 264),
                                *random(np.float32, (1, 2, 9)))


@pytest.mark.parametrize("name, size, values, stored, length", [
    ("causal", 320, lambda k, _: k[..., :256], ml_dtypes.float8_e4m3fn, 520),
    ("causal", 576, lambda _, v: v[..., :512], BF16, 40),
    ("causal", 576, lambda k, _: k[..., 64:], BF16, 40),
    ("causal", 500, lambda k, _: k[..., :300], BF16, 40),
    ("fp8_cache", 576, lambda k, _: k[..., :512], ml_dtypes.float8_e4m3fn, 40),
], ids=["shared and split", "apart", "another view", "ragged", "hooks"])
def test_decoding_other_caches(backend, name, size, values, stored, length):
    only_on(backend, "sm_90a", "gfx942")
    check_decoding(backend, gallery_model(name, 1, 2, length, size), [length], size=size, heads=(2, 1), values=values,
                   stored=stored)
