"""Kernels with small tiles, whose neighbouring programs share an operand."""

import triton
import triton.language as tl


@triton.jit
def gemm(a, b, c, bias, M, N, K, ORDER: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    pid, down, across = tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN)
    if ORDER == "grid":
        i, j = pid, tl.program_id(1)
    elif ORDER == "rows":
        i, j = pid // across, pid % across
    else:
        GROUP: tl.constexpr = 4 if ORDER == "groups" else 8
        first = pid // (GROUP * across) * GROUP
        height = min(down - first, GROUP)
        i, j = first + pid % (GROUP * across) % height, pid % (GROUP * across) // height
    m, n, k = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN), tl.arange(0, BK)
    left, right = a + m[:, None] * K + k[None, :], b + k[:, None] * N + n[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for base in range(0, K, BK):
        total += tl.dot(tl.load(left, mask=(m[:, None] < M) & (k[None, :] < K - base), other=0.0),
                        tl.load(right, mask=(k[:, None] < K - base) & (n[None, :] < N), other=0.0))
        left += BK
        right += BK * N
    total = total * 0.3 + tl.load(bias + n, mask=n < N)[None, :]
    tl.store(c + m[:, None] * N + n[None, :], total, mask=(m[:, None] < M) & (n[None, :] < N))


@triton.jit
def causal(q, k, v, out, lse, S, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BACKWARDS: tl.constexpr):
    block = tl.num_programs(0) - 1 - tl.program_id(0) if BACKWARDS else tl.program_id(0)
    head = tl.program_id(1) * S
    m, d = block * BM + tl.arange(0, BM), tl.arange(0, D)
    query = tl.load(q + (head + m[:, None]) * D + d[None, :], mask=m[:, None] < S, other=0.0)
    peak, mass, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for base in range(0, (block + 1) * BM, BN):
        n = base + tl.arange(0, BN)
        at = (head + n[:, None]) * D + d[None, :]
        scores = tl.dot(query, tl.trans(tl.load(k + at, mask=n[:, None] < S, other=0.0))) * scale
        scores = tl.where(n[None, :] <= m[:, None], scores, float("-inf"))
        highest = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - highest[:, None]), tl.exp(peak - highest)
        mass = mass * fade + tl.sum(weights, 1)
        total = tl.dot(weights.to(query.dtype), tl.load(v + at, mask=n[:, None] < S, other=0.0), total * fade[:, None])
        peak = highest
    tl.store(out + (head + m[:, None]) * D + d[None, :], total / mass[:, None], mask=m[:, None] < S)
    tl.store(lse + head + m, peak + tl.log(mass), mask=m < S)


@triton.jit
def window(q, k, v, out, S, behind, ahead, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Each program sees the whole steps from `behind` before its first row to `ahead` after that row."""
    first, n, d = tl.program_id(0) * BM, tl.arange(0, BN), tl.arange(0, D)
    at = (first + tl.arange(0, BM))[:, None] * D + d[None, :]
    query = tl.load(q + at)
    peak, mass, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for base in range(max(first - behind, 0) // BN * BN, min(first + ahead, S), BN):
        scores = tl.dot(query, tl.load(k + (base + n[None, :]) * D + d[:, None]))
        highest = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - highest[:, None]), tl.exp(peak - highest)
        peak, mass = highest, mass * fade + tl.sum(weights, 1)
        total = tl.dot(weights.to(query.dtype), tl.load(v + (base + n[:, None]) * D + d[None, :]), total * fade[:, None])
    tl.store(out + at, total / mass[:, None])


@triton.jit
def walks(q, k, v, out, start, end, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """The keys' pointers are carried, and the values' follow the counter."""
    rows, n, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, D)
    query, keys = tl.load(q + rows[:, None] * D + d[None, :]), k + n[None, :] * D + d[:, None]
    peak, mass, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for base in range(start, end, BN):
        scores = tl.dot(query, tl.load(keys))
        highest = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - highest[:, None]), tl.exp(peak - highest)
        peak, mass = highest, mass * fade + tl.sum(weights, 1)
        total = tl.dot(weights.to(query.dtype), tl.load(v + (base + n[:, None]) * D + d[None, :]), total * fade[:, None])
        keys += BN * D
    tl.store(out + rows[:, None] * D + d[None, :], total / mass[:, None])


@triton.jit
def prefixes(q, k, v, out, sums, first, step, period, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, scale=None):
    """Each program sees a prefix of the keys. Only the loads' masks hide the rest, whose zeros count in `sums`."""
    m, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    length = (first + tl.program_id(0) * step) % period
    query = tl.load(q + m[:, None] * D + d[None, :])
    total, count = tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32)
    for base in range(0, length, BN):
        n = base + tl.arange(0, BN)
        keys = tl.load(k + n[None, :] * D + d[:, None], mask=n[None, :] < length, other=0.0)
        if scale is not None:
            keys = (keys.to(tl.float32) * scale).to(keys.dtype)
        scores = tl.dot(query, keys) + 1
        count += tl.sum(scores, 1)
        total += tl.dot(scores.to(query.dtype), tl.load(v + n[:, None] * D + d[None, :], mask=n[:, None] < length, other=0.0))
    tl.store(out + m[:, None] * D + d[None, :], total)
    tl.store(sums + m, count)


@triton.jit
def tallies(a, b, c, factors, marks, visits, K, limit, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Has a scalar of its own to load and one to store, an early return, and atomics."""
    block = tl.program_id(0)
    if block >= limit:
        return
    m, n, k = block * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, BK)
    factor = tl.load(factors + block)
    total = tl.zeros((BM, BN), tl.float32)
    for base in range(0, K, BK):
        total += tl.dot(tl.load(a + m[:, None] * K + base + k[None, :]), tl.load(b + (base + k[:, None]) * BN + n[None, :]))
    tl.atomic_add(c + (m[:, None] % 24) * BN + n[None, :], total * factor, sem="relaxed")
    tl.store(marks + block, block * 3)
    tl.atomic_add(visits, 1, sem="relaxed")


@triton.jit
def edges(a, b, c, x, K, f, CASE: tl.constexpr, BK: tl.constexpr):
    """A product of 16 rows and columns, with one twist for each test of test_merging_edges.py."""
    pid, i, k = tl.program_id(0), tl.arange(0, 16), tl.arange(0, BK)
    rows, total = (pid * 16 + i)[:, None], tl.zeros((16, 16), tl.float32)
    mass, moved, extra = tl.zeros((16,), tl.float32), i * 0, 0.0
    if CASE == "nested":
        group = 0
        if K > 3:
            group = pid // 8 + tl.load(x).to(tl.int32) // 100
        if group > 2:
            extra = tl.load(x)
    if CASE == "quotients":
        for step in range(K):
            extra += (pid + step) // 8 * 0.5
    end = pid * 29 % K if CASE == "decay" or CASE == "ended" else K
    depth = end if CASE == "decay" else min(pid * 29, 200) if CASE == "equal" or CASE == "columns" else K
    width = 16 - pid % 5 if CASE == "columns" else 16
    for base in range(0, end, BK):
        n = (base + k)[:, None]
        left = tl.load(a + rows * K + base + k[None, :])
        right = tl.load(b + n * 16 + i[None, :], mask=(n < depth) & (i[None, :] < width), other=0.0)
        if CASE == "decay":
            total = total * f + tl.dot(left, right)
        else:
            total = tl.dot(left, right, total)
        if CASE == "unused":
            mass += tl.sum(tl.exp(total), 1)
        if CASE == "ended":
            total += tl.load(x + K - 1 + base * 100 - moved)[None, :]
            moved += BK * 100 + tl.load(x + i).to(tl.int32) // 100
    if CASE == "division":
        total /= 3 + tl.load(x + i)[None, :]
        total = tl.where(total.to(tl.int32) > 1000, 0.0, tl.sum(total, 0)[None, :])
    if CASE == "steered":
        for _ in range(-tl.sum((total > 40).to(tl.int32)), 0):
            extra += f
    tl.store(c + rows * 16 + i[None, :], total + extra + moved[None, :])


@triton.jit
def adds_to(a, b, c, K, FEWER_STEPS: tl.constexpr, FEWER_COLUMNS: tl.constexpr):
    lack, m, n, k = tl.program_id(0) % 3, tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 128), tl.arange(0, 32)
    end = K - lack * FEWER_STEPS * 32 if FEWER_STEPS else K
    width = 128 - lack * FEWER_COLUMNS if FEWER_COLUMNS else 128
    total = tl.load(c + m[:, None] * 128 + n[None, :])
    for base in range(0, end, 32):
        right = tl.load(b + n[None, :] * K + base + k[:, None], mask=n[None, :] < width, other=0.0)
        total = tl.dot(tl.load(a + m[:, None] * K + base + k[None, :]), right, total)
    tl.store(c + m[:, None] * 128 + n[None, :], total)


@triton.jit
def guarded(a, b, c, table, w, N, wrap, stride):
    """The last two loads of tiles are guarded views for one program, and none for a group. The fallback sums in another order."""
    p, i = tl.program_id(0), tl.arange(0, 32)
    m, total = p * 32 + i, tl.zeros((32, 32), tl.float32)
    for s in range(0, 2 * N, 32):
        total = tl.dot(tl.load(a + m[:, None] * 64 + s + i[None, :]), tl.load(b + s + i[:, None] + i[None, :] * 64), total)
    rows = (p * 5 % 23 * 32 + i) % wrap
    total = tl.dot(tl.load(a + rows[:, None] * 64 + i[None, :]), tl.load(b + i[:, None] + i[None, :] * 64), total)
    total += tl.load(w + 9000 + tl.load(table + p) * 16 + i[:, None] * stride + i[None, :])
    total += tl.sum(tl.load(w + m[:, None] * 16 + (i % N)[None, :]), 1)[:, None]
    tl.store(c + m[:, None] * 32 + i[None, :], total)
