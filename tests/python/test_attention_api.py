"""Attention's errors, its plans, its command line and its bundles. tests/conformance has the numbers."""

import re
from functools import partial
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
from support import BUILD, ROOT, cli, execute, stand_in

import nereid
from nereid.attention import Packing, backward, decode, forward, serve, survey

GALLERY = ROOT / "examples/attention"
HEADER = "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n"
SCORE = "def score(value, batch, head, q_pos, k_pos, extra):"
MASK = "def mask(batch, head, q_pos, k_pos, extra):"


def variant(source):
    """The first function is on line 6."""
    return nereid.parse(HEADER + ("\n" + source).replace("\ndef ", "\n@triton.jit\ndef "), "mine.py")


def ones(*shape, dtype=np.float16):
    return np.ones(shape, dtype)


X = ones(1, 2, 8, 16)
X8 = X.astype(ml_dtypes.float8_e4m3fn)


@pytest.mark.parametrize("arguments, message", [
    ((X, ones(1, 2, 8, 32), X), "q has a head size of 16, but k has 32"),
    ((ones(1, 3, 8, 16), X, X), "the 2 heads of k do not divide the 3 heads of q"),
    ((X, X, ones(1, 2, 9, 16)), "k has the shape [1, 2, 8, 16] and v has [1, 2, 9, 16]"),
    ((ones(2, 2, 8, 16), X, X), "q has a batch of 2, but k has 1"),
    ((X, X, ones(1, 2, 8, 513)), "the head size of v must be from 1 to 512, not 513"),
    ((ones(1, 2, 8, 577), ones(1, 2, 8, 577), X), "the head size of q must be from 1 to 576, not 577"),
    ((X.astype(np.float32), X, X), "q is fp32, but must be fp16 or bf16"),
    ((X, X.astype(np.int8), X), "k is i8, but the variant has no 'key' hook"),
    ((X8, X8, X), "q is fp8e4nv, so k and v must be too, but are fp8e4nv and fp16"),
    ((X8, X8, X8, nereid.load(GALLERY / "dropout.py"), (1, 0.5)), "so the variant can have no 'query', 'key',"),
    ((X[0], X, X), "q must have 4 dimensions [batch, head, position, channel], but has 3"),
    ((X, [1.0], X), "k must be a PyTorch tensor or a NumPy array, not list"),
    ((X, X, X, "causal.py"), "a variant is what nereid.load gives"),
    ((X, X, X, nereid.load(GALLERY / "alibi.py"), X), "extra must be a tuple"),
    ((X, X, X, [nereid.load(GALLERY / "causal.py")] * 2, (3,)), "the variant has 2 parts"),
    ((X, X, X, [nereid.load(GALLERY / name) for name in ("sinks.py", "sigmoid.py")]), "cannot have both"),
])
def test_wrong_operands(arguments, message):
    with pytest.raises(nereid.Error, match=re.escape(message)):
        forward(*arguments)


def test_other_wrong_arguments():
    starts, table = np.int32([0, 8]), np.int32([[0]])
    for call, message in [
        (lambda: forward(X, X, X, scale=float("nan")), "the scale is nan"),
        (lambda: forward(X, X, X, tiling=(48, 0, 0, 0)), "a power of two from 16 to 256, not 48"),
        (lambda: forward(X, X, X, nereid.load(GALLERY / "sigmoid.py"), (0.0,), return_lse=True), "no log-sum-exp"),
        (lambda: forward(X, X, X, packing=Packing(starts, np.int64(starts), 8, 8)), "k_starts must be a contiguous"),
        (lambda: backward(X, X, X, X, X, None), "needs the log-sum-exp"),
        (lambda: backward(X[:, :1], X, X, X, X, ones(1, 2, 8, dtype=np.float32)), "the output's gradient has the shape"),
        (lambda: decode(X, X, X, table, starts), "the vector of lengths has the shape [2], but must be [1]"),
        (lambda: decode(X, X, X, np.int64(table), starts[:1]), "the page table is i64, but must be i32"),
        (lambda: serve(X, X, X, table, starts[1:], starts[1:]), "the vector of the queries' starts has the shape [1], but must be [2]"),
        (lambda: serve(ones(2, 2, 8, 16), X, X, table, starts[1:], starts), "but q has a batch of 2"),
        (lambda: serve(X, *[ones(2, 2, 8, 16)] * 2, table + 2, starts[1:], starts), "<attention>/pages.py:"),
        (lambda: decode(X8, X8, X8, table, starts[1:]), "q is fp8e4nv, but must be fp16 or bf16, or in the forward pass"),
        (lambda: nereid.attention.tune(X, X, X), "tuning needs a GPU"),
    ]:
        with pytest.raises(nereid.Error, match=re.escape(message)):
            call()


@pytest.mark.parametrize("source, message", [
    ("def score(value, q_pos): return value", "mine.py:6:5: error: the hook 'score' takes 6 parameters (value, batch,"),
    (f"{MASK} pass", "mine.py:6:5: error: the hook 'mask' must return a value"),
    (f"{SCORE} return value\n{MASK.replace('mask', 'maks')} return True", "mine.py:8:5: error: 'maks' is not a hook, "
     "and nothing calls it; did you mean 'mask'?"),
    (f"{SCORE.replace('score', 'score_mod')} return value", "did you mean 'score'?"),
    ("def helper(x): return x", "mine.py:1:1: error: this file defines no hook; the hooks are score, mask,"),
    (f"{SCORE} return value\nfrom nowhere import mask", "nowhere"),
    ("def key_blocks(batch, head, q_pos, extra): return q_pos", "must return the blocks' numbers and their size"),
    ("def key_blocks(batch, head, q_pos, extra): return q_pos / 2, 8", "must return a row of integers for each query"),
    ("def key_blocks(batch, head, q_pos, extra):\n    return tl.max(q_pos), 8", "mine.py:7:12: error: a hook sees one block"),
    *((f"def key_blocks(batch, head, q_pos, extra): return {result}", "must return a row of integers for each query")
      for result in ["[0, 1], 4", "q_pos, None", "q_pos, 2.5", "q_pos, q_pos", "q_pos > 0, 4", "tl.arange(0, 2)[:, None], 4"]),
    ("def key_blocks(batch, head, q_pos, extra):\n    return q_pos * 0, head - 1", "7:28: error: assertion failed in program (0, 0, 0): the hook 'key_blocks' must give a positive"),
    ("size = 3", "the variant has no function marked '@triton.jit'"),
    (f"{SCORE}\n    return value + extra[0]", "mine.py:7:"),
])
def test_wrong_hooks(source, message):
    with pytest.raises(nereid.Error, match=re.escape(message)):
        forward(X, X, X, variant(source))


def test_a_helper_may_have_a_name_like_a_hook():
    mine = variant(f"def masks(q, k): return k <= q\n{SCORE} return tl.where(masks(q_pos, k_pos), value, -1e9)")
    np.testing.assert_array_equal(forward(X, X, X, mine), X)


@pytest.mark.parametrize("body, message", [
    ("return libdevice.lgamma(value)", "mine.py:7:12: error: cannot differentiate 'lgamma'"),
    ("return (value.to(tl.int32, bitcast=True) & -256).to(tl.float32, bitcast=True)", "cannot differentiate 'bitcast'"),
    ("for _ in range(head + 1):\n        value = value * value\n    return value", "cannot differentiate a run-time loop"),
])
def test_a_hook_with_no_derivative_still_runs_forwards(body, message):
    mine, q = variant(f"{SCORE}\n    {body}"), X / 4
    out, lse = forward(q, X, X, mine, return_lse=True)
    np.testing.assert_array_equal(out, X)
    with pytest.raises(nereid.Error, match=re.escape(message)):
        backward(X, q, X, X, out, lse, mine)


def test_wrong_requests_for_the_gradient_of_an_extra():
    mine, lse = variant(f"{SCORE}\n    return value + libdevice.lgamma(tl.load(extra[0]) + 1.0)"), ones(1, 2, 8, dtype=np.float32)
    table, counts = np.float32([1, 2]), np.int32([1, 2])
    repeated = np.broadcast_to(table, (3, 2))
    for extra, learnt, message in [
        (table, [table.copy()], "learnt[0] is not one of the tensors in extra"),
        (table, table, "learnt must be a list of tensors"),
        (counts, [counts], "the extra at [0, 0] can have no gradient: it is i32, but must be a float"),
        (repeated, [repeated], "the extra at [0, 0] can have no gradient: its elements overlap"),
        (table, [table], "mine.py:7:20: error: cannot differentiate 'lgamma'"),
    ]:
        with pytest.raises(nereid.Error, match=re.escape(message)):
            backward(X, X, X, X, X, lse, mine, (extra,), learnt=learnt)


def true_states(seen, block):
    """0 if a block is hidden, 2 if it is whole and needs no mask for the end of the keys, else 1."""
    rows, columns = (range(0, length, block) for length in seen.shape)
    blocks = [[seen[i:i + block, j:j + block] for j in columns] for i in rows]
    return np.array([[int(b.any()) + int(b.all() and b.shape[1] == block) for b in row] for row in blocks])


@pytest.mark.parametrize("condition", [
    "k <= q", "(k <= q) & (q - k < 70)", "(k <= q) & ((q - k < 40) | (k < 4))", "tl.abs(q - k) <= 50",
    "q // 64 == k // 64", "~(k > 2 * q)", "k % 96 < 32", "(k >> 6) <= (q >> 6)", "k < tl.minimum(q, 100)",
    "tl.where(q < 64, k < 64, k <= q)", "q.to(tl.int64) - k >= 0", "(q // 32 + k // 32) % 2 == 0",
])
@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_range_analysis_is_exact_for_common_masks(condition, target):
    mine = variant(f"def mask(batch, head, q, k, extra): return {condition}")
    q, k = np.ogrid[:300, :333]
    seen = np.broadcast_to(eval(condition.replace(".to(tl.int64)", ""), dict(q=q, k=k, tl=np)), (300, 333))
    np.testing.assert_array_equal(survey(300, 333, mine, block=(32, 32), target=target)[0, 0], true_states(seen, 32))


@pytest.mark.parametrize("body, reference", [
    ("return k <= (q | 63)", lambda q, k: k <= q | 63),
    ("return (q ^ k) < 128", lambda q, k: q ^ k < 128),
    ("return k <= q * 0.5", lambda q, k: 2 * k <= q),
    ("return (q - k).to(tl.uint32) < 100", lambda q, k: (k <= q) & (q - k < 100)),
    ("return k.to(tl.int64) + 2**40 <= q.to(tl.int64) + 2**40", lambda q, k: k <= q),
    ("seen = k <= q\n    if head == 0:\n        seen &= q - k < 70\n    return seen", lambda q, k: (k <= q) & (q - k < 70)),
])
def test_blocks_are_skipped_whatever_the_mask_is_made_of(body, reference):
    mine = variant(f"def mask(batch, head, q, k, extra):\n    {body}")
    expected = true_states(reference(*np.ogrid[:300, :333]), 32)
    np.testing.assert_array_equal(survey(300, 333, mine, block=(32, 32), target="gfx942")[0, 0], expected)


def test_a_mask_that_reads_tensors_is_inspected_for_each_batch_entry():
    documents = np.repeat(np.int32([[0, 1, 2], [0, 0, 1]]), [100, 1000, 1100], 1)
    parts = [nereid.load(GALLERY / name) for name in ("causal.py", "document.py")]
    states = survey(2200, 2200, parts, [(), (documents, 2200)], batch=2, heads=2, block=(16, 16))
    for batch, owner in enumerate(documents):
        expected = true_states(np.tril(owner[:, None] == owner), 16)
        np.testing.assert_array_equal(states[batch], [expected] * 2)


def test_selected_blocks_are_surveyed_for_each_head():
    lists = np.random.default_rng(0).integers(-1, 6, (2, 2, 7, 2), dtype=np.int32)
    states = survey(300, 333, nereid.load(GALLERY / "selected_blocks.py"), (lists, 28, 14, 48, 64, 2), batch=2, heads=2, block=(32, 32))
    q, k = np.ogrid[:300, :333]
    for at in np.ndindex(2, 2):
        np.testing.assert_array_equal(states[at], true_states((k <= q) & (lists[at][q // 48] == k[..., None] // 64).any(2), 32))


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_a_block_past_the_last_key_is_blamed_on_its_list(target):
    mine = variant("""def key_blocks(batch, head, q_pos, extra):
    blocks = tl.load(extra[0] + head * 8 + q_pos)
    return blocks, 3""")
    lse, table, starts = ones(1, 2, 8, dtype=np.float32), np.int32([[0]]), np.int32([0, 8])
    for call in [partial(forward, X, X, X), partial(backward, X, X, X, X, X, lse), partial(survey, 8, 8, heads=2),
                 partial(decode, X[:, :, :1], X, X, table, starts[1:]), partial(serve, X, X, X, table, starts[1:], starts)]:
        lists = np.int32([2] * 15 + [-1])
        call(mine, (lists,), target=target)
        lists[-1] = 3
        with pytest.raises(nereid.Error, match=r"^mine.py:7:14: error: .*names a block past the last key"):
            call(mine, (lists,), target=target)


def test_the_picture_of_a_mask(tmp_path):
    picture = tmp_path / "mask.svg"
    done = cli("mask", GALLERY / "sliding_window.py", "extra=(256,)", "--length", "640", "--svg", picture)
    assert done.stdout.split("\n\n")[1:] == ["+ . . . .\n# + . . .\n+ # + . .\n. + # + .\n. . + # +",
                                             "# 4 whole   + 8 masked   . 13 skipped\n"]
    assert "13 skipped" in "".join(ElementTree.parse(picture).getroot().itertext())
    assert "such as extra=(256,)" in cli("mask", GALLERY / "sliding_window.py", "size=3", status=1).stderr
    cli("mask", GALLERY / "causal.py", "--block", "0", status=2)


@pytest.mark.parametrize("target, chip", [("sm_90a", "sm_90"), ("sm_80", "sm_86"), ("gfx942", "gfx942")])
def test_a_bundle_serves_other_sizes_than_it_was_made_for(tmp_path, target, chip):
    """A stand-in GPU loads the code and runs nothing, so the example finds its result wrong."""
    bundle, trace = tmp_path / "window.bundle", tmp_path / "trace"
    cli("attention", GALLERY / "sliding_window.py", "extra=(1,)", GALLERY / "soft_cap.py", "--dtype", "fp16",
        "--head-size", "64", "--ptx-only", "--target", target, "-o", bundle)
    done = execute(BUILD / "bin/attention-example", bundle, env=stand_in(chip, trace), status=1)
    assert "elements are wrong" in done.stdout, done.stderr
    assert re.findall("plan|forward", trace.read_text()) == ["plan", "forward"]


@pytest.mark.parametrize("options", [(), ("--packed",)])
def test_an_unordered_bundle_has_the_passes_for_few_keys_and_for_many(tmp_path, options):
    cli("attention", "--head-size", "128", "--unordered", *options, "--ptx-only", "--target", "sm_90a", "-o", tmp_path / "a")
    listing = cli("bundle", tmp_path / "a").stdout
    assert "backward_at_once" in listing and "backward_queries" in listing


@pytest.mark.parametrize("options, message", [
    (("--serve",), "--serve needs --page-size"),
    (("--dtype", "fp8e4nv", "--backward"), "leave out --backward"),
    (("--dtype", "fp8e4nv", "--page-size", "16"), "for an fp8 cache, give --kv-dtype"),
])
def test_options_that_do_not_go_together(tmp_path, options, message):
    assert message in cli("attention", *options, "--target", "sm_90a", "-o", tmp_path / "a.bundle", status=1).stderr
