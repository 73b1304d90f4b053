import triton
import triton.language as tl


@triton.jit
def wrapped_backwards(x, out, M, B: tl.constexpr):
    total = tl.zeros((B,), tl.float32)
    blocks = tl.cdiv(M, B)
    for step in range(blocks):
        rows = (blocks - 1 - step) * B + tl.arange(0, B)
        total += tl.load(x + rows % M)
        tl.store(out + rows, total, mask=rows < M)


@triton.jit
def masked_copy(x, out, bounds, start, end, B: tl.constexpr, INCLUSIVE: tl.constexpr, WIDENS: tl.constexpr):
    if bounds is not None:
        start, end = tl.load(bounds), tl.load(bounds + 1)
    i = tl.arange(0, B)
    position = start + i.to(start.dtype)
    if WIDENS:
        position = position.to(tl.int64)
    tl.store(out + i, tl.load(x + i, mask=position <= end if INCLUSIVE else position < end, other=-1.0))


@triton.jit
def masked_scores(a, bounds, out, n):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    start, end = tl.load(bounds), tl.load(bounds + 1)
    for _ in range(n):
        seen = (start + i.to(start.dtype)).to(tl.int64)[None, :] >= end
        tl.store(out + at, tl.where(seen, tl.dot(tl.load(a + at), tl.load(a + at)), -1.0))


@triton.jit
def attend(q, k, v, out, scale, B: tl.constexpr, FOLDED: tl.constexpr = False):
    i = tl.arange(0, B)
    at = i[:, None] * B + i[None, :]
    s = tl.dot(tl.load(q + at), tl.load(k + at))
    x = s * scale
    p = tl.exp(x - (tl.max(s, 1) * scale if FOLDED else tl.max(x, 1))[:, None])
    tl.store(out + at, tl.dot(p.to(tl.float16), tl.load(v + at)) / tl.sum(p, 1)[:, None])


@triton.jit
def lifted(q, k, out, scale, LIFT: tl.constexpr, BASE_2: tl.constexpr, BOTH: tl.constexpr):
    """The weights of a causal softmax times `LIFT`, and on request as they were too."""
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    x = tl.where(i[None, :] <= i[:, None], tl.dot(tl.load(q + at), tl.load(k + at)) * scale, float("-inf"))
    exponent = x - tl.max(x, 1)[:, None]
    p = tl.exp2(exponent) if BASE_2 else tl.exp(exponent)
    tl.store(out + at, LIFT * p)
    if BOTH:
        tl.store(out + 64 * 64 + at, p)


@triton.jit
def online(q, k, totals, peaks, first_row, n, scale, fill, ADDS: tl.constexpr):
    """The state of a causal softmax whose masked scores take a fill."""
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    rows = tl.load(q + at)
    peak, total = tl.full((64,), -3e38, tl.float32), tl.zeros((64,), tl.float32)
    for start in range(0, n, 64):
        x = tl.dot(rows, tl.load(k + start * 64 + at).T) * scale
        seen = start + i[None, :] <= first_row + i[:, None]
        x = x + tl.where(seen, 0.0, fill) if ADDS else tl.where(seen, x, fill)
        new_peak = tl.maximum(peak, tl.max(x, 1))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(x - new_peak[:, None]), 1)
        peak = new_peak
    tl.store(totals + i, total)
    tl.store(peaks + i, peak)


@triton.jit
def two_masks(a, out, scale, fill):
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    x = tl.where(j >= 8, tl.dot(tl.load(a + i * 64 + j), tl.load(a + i * 64 + j)) * scale, fill)
    x = tl.where(j <= i, x, float("-inf"))
    tl.store(out + i * 64 + j, tl.exp(x - tl.max(x, 1)[:, None]))


@triton.jit
def two_passes(x, out, scale, n, AXIS: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    peak = tl.full((32,), float("-inf"), tl.float32)
    for t in range(n):
        peak = tl.maximum(peak, tl.max(tl.load(x + t * 1024 + at) * scale, AXIS))
    for t in range(n):
        tl.store(out + t * 1024 + at, tl.exp(tl.load(x + t * 1024 + at) * scale - tl.expand_dims(peak, AXIS)))


@triton.jit
def scaled_peak(x, out, scale, n):
    at = tl.arange(0, 256)
    scores = tl.load(x + at)
    peak = tl.max(tl.where(at < n, scores, float("-inf")), 0) * scale
    tl.store(out + at, tl.where(at < n, tl.exp(scores * scale - peak), 0.0))


@triton.jit
def decayed_sum(x, decays, out, n, B: tl.constexpr):
    total = 1.0
    for t in range(n):
        total = total * tl.load(decays + t) + tl.sum(tl.load(x + t * B + tl.arange(0, B)))
    tl.store(out, total)


@triton.jit
def running_sum(x, out, n, B: tl.constexpr):
    total = tl.zeros((), x.dtype.element_ty)
    for t in range(n):
        total += tl.sum(tl.load(x + t * B + tl.arange(0, B)))
    tl.store(out, total)


@triton.jit
def row_sums(x, out, n, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * n + i, mask=i < n, other=0.0)))


@triton.jit
def multiply_add(x):
    tl.store(x, tl.load(x) * tl.load(x + 1) + tl.load(x + 2))


@triton.jit
def fp8_product(a, b, c, K, FORM: tl.constexpr):
    i, depth = tl.arange(0, 64), tl.arange(0, 128)
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 128):
        x, y = tl.load(a + i[:, None] * K + k + depth[None, :]), tl.load(b + i[None, :] * K + k + depth[:, None])
        if FORM == "added":
            acc += tl.dot(x, y)
        else:
            acc = tl.dot(x, y, acc, max_num_imprecise_acc=FORM)
    tl.store(c + i[:, None] * 64 + i[None, :], acc)


@triton.jit
def square(a, b, c):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@triton.jit
def nine_taps(a, b, c):
    i, k = tl.arange(0, 128), tl.arange(0, 64)
    acc = tl.zeros((128, 128), tl.float32)
    for tap in tl.static_range(9):
        acc += tl.dot(tl.load(a + (tap * 128 + i[:, None]) * 64 + k[None, :]),
                      tl.load(b + (tap * 64 + k[:, None]) * 128 + i[None, :]))
    tl.store(c + i[:, None] * 128 + i[None, :], acc)


@triton.jit
def größe(x):
    tl.store(x, 1)


@triton.jit
def _(x):
    tl.store(x, 1)


@triton.jit
def WARP_SZ(x):
    tl.store(x, 1)


@triton.jit
def unsigned_ring(x, out, start, M, B: tl.constexpr):
    position = start + tl.arange(0, B)
    wrapped = (position.to(tl.uint32) % M.to(tl.uint32)).to(tl.int32)
    tl.store(out + tl.arange(0, B), tl.load(x + wrapped), mask=position < M)
