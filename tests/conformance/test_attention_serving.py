"""A step that mixes prompts with decoding, against float64."""

import numpy as np
import pytest
import test_attention
from attention_reference import BF16, Model, attend, call, gallery, gallery_model, indices
from test_attention import compare, only_on, random, variant

import nereid
from nereid.attention import serve

backend = test_attention.backend
NOWHERE = 2**20


def check(backend, model, tokens, lengths, page=16, size=32, heads=(4, 2), rank=None, **options):
    """A key that no query sees is NaN, and a page of only those is far outside the cache."""
    batch, pages, starts = len(lengths), nereid.cdiv(max(lengths), page), np.cumsum([0, *tokens], dtype=np.int32)
    table = np.random.default_rng(3).permutation(batch * pages).astype(np.int32).reshape(batch, pages)
    q, k, v = random(BF16, (1, heads[0], starts[-1] + 3, size), *[(batch * pages, heads[1], page, size)] * 2)
    v, expected = k[..., :rank] if rank else v, []
    for index, (new, length) in enumerate(zip(tokens, lengths)):
        own = (np.concatenate(cache[table[index]], 1)[None, :, :length] for cache in (k, v))
        expected.append(attend(model, q[:, :, starts[index]:starts[index + 1]], *own, batch=index, first_query=length - new))
        shape, is_read = (1, heads[0], new, length), np.zeros(pages * page, bool)
        is_read[:length] = np.broadcast_to(model.mask(*indices(shape, index, length - new)), shape).any((0, 1, 2))
        (hidden,) = np.nonzero(~is_read)
        for cache in (k, v):
            cache[table[index, hidden // page], :, hidden % page] = np.nan
        table[index, ~is_read.reshape(pages, page).any(1)] = NOWHERE
    results = call(serve, backend, q, k, v, table, np.int32(lengths), starts, model.variant, model.extra,
                   return_lse=not model.activation, **options)
    results = [x[:, :, :starts[-1]] for x in ([results] if model.activation else results)]
    compare(results, [np.concatenate(parts, 2) for parts in list(zip(*expected))[:len(results)]], BF16)


def test_prompts_beside_decoding(backend):
    check(backend, Model(gallery("causal"), mask=lambda b, h, i, j: j <= i), [1, 70, 0, 5, 0, 1], [1500, 150, 9, 5, 0, 64],
          heads=(3, 1))


@pytest.mark.parametrize("name", ["sliding_window", "forgetting", "learnable_sink", "sigmoid", "rotary", "selected_blocks"])
def test_gallery(backend, name):
    only_on(backend, "sm_90a", "gfx942")
    model = gallery_model(name, 2, 2, 200 if name == "sliding_window" else 1400, 24)
    check(backend, model, [2, 67], [1400, 90], page=12, size=24, heads=(2, 1))


def test_a_hole_in_the_mask_and_hooks_that_branch_on_the_head(backend):
    only_on(backend, "sm_90a", "gfx942")
    model = Model(variant("""
def mask(batch, head, q_pos, k_pos, extra):
    return (k_pos <= q_pos) & ((k_pos < 70) | (q_pos - k_pos < 200))
def query(x, batch, head, position, channel, extra):
    if head == 1:
        x = -x
    return x
def output(x, batch, head, position, channel, extra):
    if head == 2:
        x += 1
    return x
"""), mask=lambda b, h, i, j: (j <= i) & ((j < 70) | (i - j < 200)), query=lambda x, b, h, i, d: np.where(h == 1, -x, x),
        output=lambda x, b, h, i, d: x + (h == 2))
    check(backend, model, [40, 1], [500, 9000])
    check(backend, model, [40], [1100])
    branches = variant("""
def score(value, batch, head, q_pos, k_pos, extra):
    if head == 3:
        value = -value
    return value
""")
    check(backend, Model(branches, score=lambda x, b, h, i, j: np.where(h == 3, -x, x)), [3], [70])


@pytest.mark.parametrize("window, period", [(200, 1), (5, 1), (300, 7), (300, 100)])
def test_keys_on_both_sides_of_a_gap_and_between_gaps(backend, window, period):
    only_on(backend, "sm_90a", "gfx942")
    model = Model(variant("""
def mask(batch, head, q_pos, k_pos, extra):
    distance = tl.abs(q_pos - 90 - k_pos)
    return (k_pos < 4) | (k_pos == q_pos) | ((distance < extra[0] // 3) & (distance % extra[1] == 0))
"""), (window, period), mask=lambda b, h, i, j: (j < 4) | (j == i) | ((abs(i - 90 - j) < window // 3) & ((i - 90 - j) % period == 0)))
    check(backend, model, [10, 1, 3], [510, 1300, 64], heads=(2, 1))
    check(backend, model, [70], [400], heads=(2, 1))


def test_trees_of_drafts_beside_a_prompt(backend):
    only_on(backend, "sm_90a", "gfx942")
    rng, roots, sees = np.random.default_rng(0), np.int32([200, 80, 0]), np.tile(np.eye(64, dtype=bool), (3, 1, 1))
    for tree in sees:
        for node in range(1, 64):
            tree[node] |= tree[rng.integers(node)]
    ancestors = np.packbits(sees, 2, "little").view(np.int64)
    node = lambda b, i: np.clip(i - roots[b], 0, 63)
    model = Model(gallery("tree"), (roots, ancestors), mask=lambda b, h, i, j: (j <= i) & ((j < roots[b]) | sees[b, node(b, i), node(b, j)]))
    check(backend, model, [64, 80, 7], [264, 80, 7], heads=(2, 1))


@pytest.mark.parametrize("page", [32, 256])
def test_pages_that_hold_several_boxes(backend, page):
    check(backend, gallery_model("sliding_window", 2, 2, 200, 24), [1, 70], [155, 300], page=page, size=64)


def test_latent_heads(backend):
    only_on(backend, "sm_90a", "gfx942")
    check(backend, gallery_model("latent", 2, 3, 70, 576), [1, 7], [70, 7], size=576, heads=(3, 1), rank=512)
    check(backend, gallery_model("latent", 1, 32, 150, 576), [3], [150], size=576, heads=(32, 1), rank=512)


def test_more_sequences_than_are_read_at_a_time(backend):
    only_on(backend, "sm_90a", "gfx942")
    tokens = [int(index in (0, 255, 256, 511)) for index in range(512)]
    check(backend, Model(), tokens, [3] * 511 + [600], page=300, size=16, heads=(1, 1))
