"""Kernels for test_serving.py, spelt as serving engines spell theirs: the spelling is what is tested."""

import triton
import triton.language as tl


@triton.jit
def experts(a, b, out, a_scales, b_scales, gates, slots, owners, padded, pairs, N, K, group_n,
            TOP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """`slots` lists (token, choice) pairs by expert, padded with `pairs`. Each block of it has one owner."""
    across = tl.cdiv(N, BN)
    block, panel = tl.program_id(0) // across, tl.program_id(0) % across
    if block * BM >= tl.load(padded):
        return
    pair = tl.load(slots + block * BM + tl.arange(0, BM)).to(tl.int64)
    real = pair < pairs
    n = panel * BN + tl.arange(0, BN)
    target, inside = out + pair[:, None] * N + n[None, :], real[:, None] & (n[None, :] < N)
    expert = tl.load(owners + block).to(tl.int64)
    if expert == -1:
        tl.store(target, tl.zeros((BM, BN), out.dtype.element_ty), mask=inside)
        return

    column, k, steps = n.to(tl.int64) % N, tl.arange(0, BK), tl.cdiv(K, BK)
    left = a + (pair[:, None] // TOP * K + k[None, :])
    right = b + expert * N * K + (column[None, :] * K + k[:, None])
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(steps):
        x = tl.load(left, mask=real[:, None] & (k[None, :] < K - step * BK), other=0.0)
        w = tl.load(right, mask=k[:, None] < K - step * BK, other=0.0)
        if a_scales is None:
            total += tl.dot(x, w)
        else:
            row_scale = tl.load(a_scales + pair // TOP * steps + step, mask=real, other=0.0)
            scale = tl.load(b_scales + (expert * tl.cdiv(N, group_n) + panel * BN // group_n) * steps + step)
            total += tl.dot(x, w) * row_scale[:, None] * scale
        left += BK
        right += BK
    total *= tl.load(gates + pair, mask=real, other=0.0)[:, None]
    tl.store(target, total.to(out.dtype.element_ty), mask=inside)


@triton.jit
def block_scaled(a, b, out, a_scales, b_scales, M, N, K, group_n, group_k,
                 BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    down = tl.cdiv(M, BM)
    m = tl.program_id(0) % down * BM + tl.arange(0, BM)
    n = tl.program_id(0) // down * BN + tl.arange(0, BN)
    row, column, k, groups = m % M, n % N, tl.arange(0, BK), tl.cdiv(K, group_k)
    left, right = a + (row[:, None] * K + k[None, :]), b + (column[None, :] * K + k[:, None])
    row_scales, column_scales = a_scales + row * groups, b_scales + column // group_n * groups
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        x = tl.load(left, mask=k[None, :] < K - step * BK, other=0.0)
        w = tl.load(right, mask=k[:, None] < K - step * BK, other=0.0)
        group = step * BK // group_k
        row_scale, column_scale = tl.load(row_scales + group), tl.load(column_scales + group)
        total += tl.dot(x, w) * row_scale[:, None] * column_scale[None, :]
        left += BK
        right += BK
    tl.store(out + m[:, None] * N + n[None, :], total.to(out.dtype.element_ty), mask=(m[:, None] < M) & (n[None, :] < N))


@triton.jit
def absorb(scores, values, peak, mass, total):
    """One step of a running softmax, in which a row may have seen nothing yet."""
    highest = tl.maximum(peak, tl.max(scores, 1))
    shift = tl.where(highest > float("-inf"), highest, 0.0)
    weights, fade = tl.exp(scores - shift[:, None]), tl.exp(peak - shift)
    total = total * fade[:, None]
    total += tl.dot(weights.to(values.dtype), values)
    return highest, mass * fade + tl.sum(weights, 1), total


@triton.jit
def paged_attention(q, keys, values, out, table, starts, lengths, sequences, table_row, scale,
                    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, D: tl.constexpr, PAGE: tl.constexpr,
                    BM: tl.constexpr, TILE: tl.constexpr):
    """A program has BM // GROUP new tokens. Those of sequence s begin at block `starts[s] // TOKENS + s`."""
    TOKENS: tl.constexpr = BM // GROUP
    block, kv_head = tl.program_id(0), tl.program_id(1)
    sequence, beyond = 0, sequences
    while beyond - sequence > 1:
        middle = (sequence + beyond) // 2
        if tl.load(starts + middle) // TOKENS + middle <= block:
            sequence = middle
        else:
            beyond = middle
    start = tl.load(starts + sequence)
    new = tl.load(starts + sequence + 1) - start
    first = (block - start // TOKENS - sequence) * TOKENS
    if first >= new:
        return

    m, d, t = tl.arange(0, BM), tl.arange(0, D), tl.arange(0, TILE)
    token, head = first + m // GROUP, kv_head * GROUP + m % GROUP
    at = ((start + token) * KV_HEADS * GROUP + head)[:, None] * D + d[None, :]
    query = tl.load(q + at, mask=token[:, None] < new, other=0.0)
    length = tl.load(lengths + sequence)
    old = length - new
    seen = tl.minimum(old + first + TOKENS, length)
    peak, mass, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for j in range(tl.cdiv(seen, TILE)):
        position = j * TILE + t
        page = tl.load(table + sequence * table_row + position // PAGE).to(tl.int64)
        slot = page * (PAGE * KV_HEADS * D) + position % PAGE * (KV_HEADS * D) + kv_head * D
        key = tl.load(keys + slot[None, :] + d[:, None], mask=position[None, :] < seen, other=0.0)
        value = tl.load(values + slot[:, None] + d[None, :], mask=position[:, None] < seen, other=0.0)
        scores = tl.zeros((BM, TILE), tl.float32)
        scores += scale * tl.dot(query, key)
        scores = tl.where((token[:, None] < new) & (position[None, :] <= old + token[:, None]), scores, float("-inf"))
        peak, mass, total = absorb(scores, value, peak, mass, total)
    tl.store(out + at, total / mass[:, None], mask=token[:, None] < new)


@triton.jit
def latent_decode(q, cache, out, lse, table, lengths, heads, table_row, scale, C: tl.constexpr, R: tl.constexpr,
                  PAGE: tl.constexpr, SPLITS: tl.constexpr, BH: tl.constexpr, TILE: tl.constexpr):
    """A key has C + R channels, of which the first C are also the value. An empty split writes nothing."""
    sequence, split = tl.program_id(0), tl.program_id(2)
    head, c, r = tl.program_id(1) * BH + tl.arange(0, BH), tl.arange(0, C), C + tl.arange(0, R)
    row, real = sequence * heads + head, head < heads
    content = tl.load(q + row[:, None] * (C + R) + c[None, :], mask=real[:, None], other=0.0)
    rotary = tl.load(q + row[:, None] * (C + R) + r[None, :], mask=real[:, None], other=0.0)
    length = tl.load(lengths + sequence)
    share = tl.cdiv(length, SPLITS)
    begin = split * share
    end = tl.minimum(begin + share, length)
    peak, mass, total = tl.full((BH,), float("-inf"), tl.float32), tl.zeros((BH,), tl.float32), tl.zeros((BH, C), tl.float32)
    if begin < end:
        for base in range(begin, end, TILE):
            position = base + tl.arange(0, TILE)
            live = position < end
            slot = tl.load(table + sequence * table_row + position // PAGE, mask=live, other=0) * PAGE + position % PAGE
            key = tl.load(cache + slot[None, :] * (C + R) + c[:, None], mask=live[None, :], other=0.0)
            scores = tl.dot(content, key)
            scores += tl.dot(rotary, tl.load(cache + slot[None, :] * (C + R) + r[:, None], mask=live[None, :], other=0.0))
            scores = tl.where(real[:, None] & live[None, :], scores * scale, float("-inf"))
            peak, mass, total = absorb(scores, tl.trans(key), peak, mass, total)
        tl.store(out + (row[:, None] * SPLITS + split) * C + c[None, :], total / mass[:, None], mask=real[:, None])
        tl.store(lse + row * SPLITS + split, peak + tl.log(mass), mask=real)


@triton.jit
def padded_heads(q, k, v, out, starts, token_stride, head_stride, scale, SIZE: tl.constexpr, D: tl.constexpr,
                 CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    start = tl.load(starts + tl.program_id(0))
    length = tl.load(starts + tl.program_id(0) + 1) - start
    origin, first = start * token_stride + tl.program_id(1) * head_stride, tl.program_id(2) * BM
    m, d = first + tl.arange(0, BM), tl.arange(0, D)
    at, inside = origin + m[:, None] * token_stride + d[None, :], (m[:, None] < length) & (d[None, :] < SIZE)
    query = tl.load(q + at, mask=inside, other=0.0)
    end = tl.minimum(first + BM, length) if CAUSAL else length
    peak, mass, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for base in range(0, tl.where(first < length, end, 0), BN):
        n = base + tl.arange(0, BN)
        key = tl.load(k + origin + n[None, :] * token_stride + d[:, None], mask=(n[None, :] < length) & (d[:, None] < SIZE), other=0.0)
        visible = n[None, :] < length
        if CAUSAL:
            visible = visible & (n[None, :] <= m[:, None])
        scores = tl.where(visible, tl.dot(query, key) * scale, float("-inf"))
        value = tl.load(v + origin + n[:, None] * token_stride + d[None, :], mask=(n[:, None] < length) & (d[None, :] < SIZE), other=0.0)
        peak, mass, total = absorb(scores, value, peak, mass, total)
    tl.store(out + at, total / mass[:, None], mask=inside)


@triton.jit
def chunked_scan(q, k, v, decays, initial, origins, out, final, T,
                 DK: tl.constexpr, DV: tl.constexpr, CHUNK: tl.constexpr, BT: tl.constexpr):
    """state = exp(decay) * state + outer(k, v), and out = q @ state, for each token of one head.

    `decays` holds sums from the start of each chunk. A chunk whose origin is not negative restarts from that initial state.
    """
    head, chunks = tl.program_id(0), tl.cdiv(T, CHUNK)
    i, j, t = tl.arange(0, DK), tl.arange(0, DV), tl.arange(0, CHUNK)
    q, k, v, out, decays = q + head * T * DK, k + head * T * DK, v + head * T * DV, out + head * T * DV, decays + head * T
    cell = i[:, None] * DV + j[None, :]
    state = tl.zeros((DK, DV), tl.float32)
    for chunk in range(chunks):
        origin = tl.load(origins + head * chunks + chunk)
        if origin >= 0:
            state = tl.load(initial + origin * DK * DV + cell).to(tl.float32)
        m, end = chunk * CHUNK + t, tl.minimum((chunk + 1) * CHUNK, T)
        query = tl.load(q + m[:, None] * DK + i[None, :], mask=m[:, None] < T, other=0.0)
        here, last = tl.load(decays + m, mask=m < T, other=0.0), tl.load(decays + end - 1)
        result = tl.dot(query, state.to(query.dtype)) * tl.exp(here)[:, None]
        state *= tl.exp(last)
        for base in range(chunk * CHUNK, end, BT):
            n = base + tl.arange(0, BT)
            key = tl.load(k + n[None, :] * DK + i[:, None], mask=n[None, :] < end, other=0.0)
            value = tl.load(v + n[:, None] * DV + j[None, :], mask=n[:, None] < end, other=0.0)
            there = tl.load(decays + n, mask=n < end, other=0.0)
            weights = tl.dot(query, key) * tl.exp(tl.minimum(here[:, None] - there[None, :], 0.0))
            result += tl.dot(tl.where(n[None, :] <= m[:, None], weights, 0.0).to(value.dtype), value)
            state += tl.dot((key * tl.exp(last - there)[None, :]).to(value.dtype), value)
        tl.store(out + m[:, None] * DV + j[None, :], result, mask=m[:, None] < T)
    tl.store(final + head * DK * DV + cell, state)


@triton.jit
def chunk_states(k, w, v, gates, states, T, DK: tl.constexpr, DV: tl.constexpr, CHUNK: tl.constexpr):
    """Writes the state before each chunk, whose product with `w` corrects the chunk's values. A gate of 0 skips a chunk."""
    head, chunks = tl.program_id(0), tl.cdiv(T, CHUNK)
    i, j = tl.arange(0, DK), tl.arange(0, DV)
    k, w, v = k + head * T * DK, w + head * T * DK, v + head * T * DV
    cells = states + head * (chunks + 1) * DK * DV + i[:, None] * DV + j[None, :]
    state = tl.zeros((DK, DV), tl.float32)
    for chunk in range(chunks):
        rounded = state.to(states.dtype.element_ty)
        tl.store(cells + chunk * DK * DV, rounded)
        t = chunk * CHUNK + tl.arange(0, CHUNK)
        guess = tl.dot(tl.load(w + t[:, None] * DK + i[None, :], mask=t[:, None] < T, other=0.0), rounded)
        error = tl.load(v + t[:, None] * DV + j[None, :], mask=t[:, None] < T, other=0.0) - guess
        gate = tl.load(gates + head * chunks + chunk)
        if gate != 0:
            key = tl.load(k + t[None, :] * DK + i[:, None], mask=t[None, :] < T, other=0.0)
            state = state * gate + tl.dot(key, error.to(key.dtype))
    tl.store(cells + chunks * DK * DV, state)


@triton.jit
def persistent_gemm(a, b, out, M, N, K, NUM_SMS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    start, across = tl.program_id(0), tl.cdiv(N, BN)
    written = start - NUM_SMS
    for tile in tl.range(start, tl.cdiv(M, BM) * across, NUM_SMS, flatten=True):
        row, column = tile // across * BM + tl.arange(0, BM), tile % across * BN + tl.arange(0, BN)
        row, column = tl.where(row < M, row, 0), tl.where(column < N, column, 0)
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            k = step * BK + tl.arange(0, BK)
            x = tl.load(a + row[:, None] * K + k[None, :], mask=k[None, :] < K, other=0.0)
            w = tl.load(b + column[None, :] * K + k[:, None], mask=k[:, None] < K, other=0.0)
            total = tl.dot(x, w, total)
        written += NUM_SMS
        m, n = written // across * BM + tl.arange(0, BM), written % across * BN + tl.arange(0, BN)
        tl.store(out + m[:, None] * N + n[None, :], total, mask=(m[:, None] < M) & (n[None, :] < N))


@triton.jit
def while_gemm(a, b, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    k = tl.arange(0, BK)
    left, right = a + m * K + k[None, :], b + k[:, None] * N + n
    total, remaining = tl.zeros((BM, BN), tl.float32), K
    while remaining > 0:
        x = tl.load(left, mask=(m < M) & (k[None, :] < remaining), other=0.0)
        total += tl.dot(x, tl.load(right, mask=(k[:, None] < remaining) & (n < N), other=0.0))
        left += BK
        right += BK * N
        remaining -= BK
    tl.store(out + m * N + n, total, mask=(m < M) & (n < N))


@triton.jit
def split_k_gemm(a, b, out, M, N, K, SPLITS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for base in range(tl.program_id(2) * BK, K, SPLITS * BK):
        k = base + tl.arange(0, BK)
        x = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        total += tl.dot(x, tl.load(b + k[:, None] * N + n, mask=(k[:, None] < K) & (n < N), other=0.0))
    tl.atomic_add(out + m * N + n, total, mask=(m < M) & (n < N))


@triton.jit
def descriptor_gemm(a, b, out, offsets, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each block of rows has a pair of offsets: its first row of `a`, and a shift along K of `a` alone."""
    block, column = tl.program_id(0), tl.program_id(1) * BN
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [N, K], [K, 1], [BN, BK])
    result = tl.make_tensor_descriptor(out, [tl.num_programs(0) * BM, N], [N, 1], [BM, BN])
    row, shift = tl.load(offsets + 2 * block), tl.load(offsets + 2 * block + 1)
    total = tl.zeros((BM, BN), tl.float32)
    for base in range(0, K, BK):
        total = tl.dot(left.load([row, base + shift]), right.load([column, base]).T, total)
    result.store([block * BM, column], total.to(out.dtype.element_ty))


@triton.jit
def nibbles(words, shifts):
    for _ in tl.static_range(3):
        words = tl.interleave(words, words)
    return (words >> shifts[None, :]) & 15


@triton.jit
def packed_gemm(a, weights, zeros, scales, out, M, N, K, group_k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """A word holds eight neighbouring columns: the even ones in its low half, the odd ones in its high half."""
    m, n = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    word, words = tl.program_id(1) * (BN // 8) + tl.arange(0, BN // 8)[None, :], N // 8
    places = tl.reshape(tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 2)[None, :] * 16, (8,))
    shifts = tl.reshape(tl.broadcast_to(places[None, :], (BN // 8, 8)), (BN,))
    total = tl.zeros((BM, BN), tl.float32)
    for base in range(0, K, BK):
        k, group = base + tl.arange(0, BK), base // group_k
        x = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        w = nibbles(tl.load(weights + k[:, None] * words + word, mask=(k[:, None] < K) & (word < words), other=0), shifts)
        zero = nibbles(tl.load(zeros + group * words + word, mask=word < words, other=0), shifts)
        scale = tl.load(scales + group * N + n, mask=n < N, other=0.0)
        total = tl.dot(x, ((w - zero) * scale).to(x.dtype), total)
    tl.store(out + m * N + n, total, mask=(m < M) & (n < N))
