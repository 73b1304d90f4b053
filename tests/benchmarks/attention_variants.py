"""Times nereid.attention against FlexAttention and cuDNN on one GPU, in bf16, and then attention_serving.py's cases.

    python attention_variants.py [--only causal,alibi] [--lengths 1024,4096,16384] [--json FILE]

Each variant and head size compiles in a process of its own. Once all are ready they take turns on
the GPU. A result is timed only if it matches FlexAttention's. FlexAttention's block mask is built
beforehand and is not timed; Nereid derives its own inside every timed call.
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
import traceback
from functools import partial
from pathlib import Path

os.environ.update(NEREID_CACHE_DIR="", CUDA_CACHE_DISABLE="1", TORCHINDUCTOR_COMPILE_THREADS="1")

import attention_serving
import torch
import torch._functorch.config
from attention_serving import GROUPS, gallery, randn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import nereid

TOKENS, WIDTH, WINDOW, REACH, ROUNDS = 16384, 2048, 512, 128, 7
VARIANTS = "plain", "causal", "sliding_window", "alibi", "soft_cap", "prefix_lm", "document", "relative_bias"


def describe(name, batch, heads, length):
    """Gallery files with their extras, then FlexAttention's score and mask functions."""
    slopes = 2 ** (-8 * torch.arange(1, heads + 1, device="cuda") / heads)
    prompts = torch.full((batch,), length // 4, device="cuda", dtype=torch.int32)
    documents = (torch.rand(batch, length, device="cuda") < 4 / length).cumsum(1).int()
    table = torch.randn(heads, 2 * REACH + 1, device="cuda")
    causal = lambda b, h, i, j: j <= i
    return {
        "plain": ({}, None, None),
        "causal": ({"causal": ()}, None, causal),
        "sliding_window": ({name: (WINDOW,)}, None, lambda b, h, i, j: (j <= i) & (i - j < WINDOW)),
        "alibi": ({"causal": (), name: (slopes,)}, lambda x, b, h, i, j: x + slopes[h] * (j - i), causal),
        "soft_cap": ({"causal": (), name: ()}, lambda x, b, h, i, j: torch.tanh(x / 50) * 50, causal),
        "prefix_lm": ({name: (prompts,)}, None, lambda b, h, i, j: (j <= i) | (j < prompts[b])),
        "document": ({"causal": (), name: (documents, length)}, None,
                     lambda b, h, i, j: (j <= i) & (documents[b, i] == documents[b, j])),
        "relative_bias": ({"causal": (), name: (table, REACH)},
                          lambda x, b, h, i, j: x + table[h, (j - i).clamp(-REACH, REACH) + REACH], causal),
    }[name]


def seconds(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def prepare(name, size, length, turn):
    """The calls to time, and how long the first ones took."""
    batch, heads = TOKENS // length, WIDTH // size
    torch.manual_seed(0)
    *inputs, d_out = (randn(batch, heads, length, size) for _ in range(4))
    parts, score, mask = describe(name, batch, heads, length)
    variant = [gallery(part) for part in parts], list(parts.values())
    mine = partial(nereid.attention.forward, *inputs, *variant, return_lse=True)
    (out, lse), first = seconds(mine)
    calls = {"forward/nereid": mine,
             "backward/nereid": partial(nereid.attention.backward, d_out, *inputs, out, lse, *variant)}
    calls["unordered/nereid"] = partial(calls["backward/nereid"], deterministic=False)
    row = {"variant": name, "size": size, "length": length, "first/nereid": first}

    leaves = [x.detach().requires_grad_() for x in inputs]
    with turn:  # it takes gigabytes for a moment
        blocks = mask and create_block_mask(mask, batch, None, length, length)
        torch.cuda.empty_cache()
    rivals = {"flex": partial(torch.compile(flex_attention, dynamic=False), *leaves, score, blocks)}
    if name in ("plain", "causal"):
        sdpa = sdpa_kernel(SDPBackend.CUDNN_ATTENTION)(torch.nn.functional.scaled_dot_product_attention)
        rivals["cudnn"] = partial(sdpa, *leaves, is_causal=name == "causal")
    for who, call in rivals.items():
        theirs, row[f"first/{who}"] = seconds(call)
        calls[f"forward/{who}"] = call
        calls[f"backward/{who}"] = partial(torch.autograd.grad, theirs, leaves, d_out, retain_graph=True)
        mine = out, *calls["backward/nereid"](), *calls["unordered/nereid"]()
        for got, expected in zip(mine, (theirs, *calls[f"backward/{who}"]() * 2), strict=True):
            if not (error := ((got - expected).float().norm() / expected.float().norm()).item()) < 0.01:
                raise RuntimeError(f"{name} differs from {who} by {error:.3g}")
    torch.cuda.empty_cache()
    return row, calls


def milliseconds(calls):
    """Medians of alternating rounds, from a cold L2 cache. A delay lets the host queue all of a call."""
    cache, events = torch.empty(1 << 27, dtype=torch.uint8, device="cuda"), {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            cache.zero_()
            torch.cuda._sleep(4_000_000)
            start.record()
            call()
            end.record()
            events[name].append((start, end))
    torch.cuda.synchronize()
    return {name: statistics.median(start.elapsed_time(end) for start, end in pairs) for name, pairs in events.items()}


def work(name, size, lengths, deadline, ready, turn, results):
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp()
    torch._functorch.config.donated_buffer = False
    makers = GROUPS.get(name) or [partial(prepare, name, size, length, turn) for length in lengths]
    cases = []
    for make in makers:
        try:
            if time.time() > deadline:
                raise TimeoutError("no time was left to compile this case")
            cases.append(make())
        except Exception:
            results.put({"failed": f"{name}, head size {size}: {traceback.format_exc()}"})
    with contextlib.suppress(threading.BrokenBarrierError):  # another worker died
        ready.wait()
    with turn:
        for row, calls in cases:
            results.put(row | {"ms": milliseconds(calls)})


def ratio(rows, key, rival):
    other = f"{key.replace('unordered', 'backward')}/{rival}"
    pairs = [(row["ms"][other], row["ms"][f"{key}/nereid"]) for row in rows if other in row["ms"]]
    return f"{statistics.geometric_mean(theirs / mine for theirs, mine in pairs):.2f}" if pairs else ""


def report(rows):
    """In Markdown. A ratio is the rival's time over Nereid's."""
    timed = sorted((row for row in rows if "variant" in row), key=lambda row: row["length"])
    lengths = sorted({row["length"] for row in timed})
    columns = [(key, rival) for rival in ("flex", "cudnn") for key in ("forward", "backward", "unordered")]
    print(f"| Variant | Head size | Forward, ms | Backward, ms | {' | '.join(map(' against '.join, columns))} |")
    print(f"Each cell has the lengths {lengths}")
    for name, size in itertools.product(VARIANTS, (64, 128)):
        chosen = [row for row in timed if (row["variant"], row["size"]) == (name, size)]
        times = (" / ".join(f"{row['ms'][f'{key}/nereid']:.2f}" for row in chosen) for key in ("forward", "backward"))
        ratios = (" / ".join(filter(None, (ratio([row], *column) for row in chosen))) for column in columns)
        if chosen:
            print(f"| {name.replace('_', ' ')} | {size} | {' | '.join([*times, *ratios])} |")
    print(f"| **Geometric mean** | | | | {' | '.join(f'**{ratio(timed, *column)}**' for column in columns)} |")
    if fresh := [row for row in timed if row["length"] == lengths[0] and "first/flex" in row]:
        for who in ("nereid", "flex"):
            waits = [row[f"first/{who}"] for row in fresh]
            print(f"First call, {who}: {min(waits):.2f} to {max(waits):.2f} s; geometric mean {statistics.geometric_mean(waits):.2f}")
    for row in rows:
        if "case" in row:
            print(attention_serving.describe(row))
        elif "failed" in row:
            print("FAILED", row["failed"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join([*VARIANTS, *GROUPS]))
    parser.add_argument("--lengths", default="1024,4096,16384")
    parser.add_argument("--json", type=Path)
    parser.add_argument("--patience", type=float, default=3600, help="seconds after which no more cases are compiled")
    options = parser.parse_args()
    deadline = time.time() + options.patience
    jobs = [(name, size) for name in options.only.split(",") for size in ([0] if name in GROUPS else [64, 128])]
    lengths, context = [int(length) for length in options.lengths.split(",")], multiprocessing.get_context("spawn")
    shared = context.Barrier(len(jobs)), context.Lock(), context.SimpleQueue()
    workers = [context.Process(target=work, args=(*job, lengths, deadline, *shared)) for job in jobs]
    for worker in workers:
        worker.start()
    rows = []
    while any(worker.is_alive() for worker in workers) or not shared[2].empty():
        if any(worker.exitcode for worker in workers):
            shared[0].abort()
        while not shared[2].empty():
            rows.append(shared[2].get())
            if options.json:
                options.json.write_text(json.dumps(rows, indent=1))
        time.sleep(0.1)
    print(torch.cuda.get_device_name(), "| torch", torch.__version__, "| cuDNN", torch.backends.cudnn.version())
    report(rows)
    return int(any("failed" in row for row in rows) or any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    sys.exit(main())
