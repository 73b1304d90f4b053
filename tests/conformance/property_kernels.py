import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def log_sum_exp(q_ptr, k_ptr, out_ptr, blocks, reach, scale, fill, floor, ADDS: tl.constexpr, FILL: tl.constexpr):
    """Row i sees the keys from i + reach on. `fill` stands for hidden scores unless FILL does."""
    i = tl.arange(0, 64)
    at = i[:, None] * 16 + tl.arange(0, 16)[None, :]
    q = tl.load(q_ptr + at)
    hidden = fill if FILL is None else FILL
    peak = tl.zeros([64], tl.float32) + floor
    total = tl.zeros([64], tl.float32)
    for block in range(blocks):
        score = tl.dot(q, tl.load(k_ptr + block * 64 * 16 + at).T) * scale
        early = block * 64 + i[None, :] < i[:, None] + reach
        score = score + tl.where(early, hidden, 0.0) if ADDS else tl.where(~early, score, hidden)
        new_peak = tl.maximum(peak, tl.max(score, 1))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(score - new_peak[:, None]), 1)
        peak = new_peak
    tl.store(out_ptr + i, peak + tl.log(total))


@triton.jit
def sine_cosine_exp(x_ptr, sine_ptr, cosine_ptr, exp_ptr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    x = tl.load(x_ptr + i)
    tl.store(sine_ptr + i, tl.sin(x))
    tl.store(cosine_ptr + i, tl.cos(x))
    tl.store(exp_ptr + i, libdevice.exp(x))


@triton.jit
def band_sums(x_ptr, out_ptr, width, HEIGHT: tl.constexpr):
    """Sums the columns of each band of HEIGHT rows. A program's columns may span two bands."""
    at = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    total = tl.zeros((64, 8), tl.float32)
    for start in range(0, HEIGHT, 8):
        row = start + tl.arange(0, 8)[None, :]
        total += tl.load(x_ptr + at % width + (at // width * HEIGHT + row) * width, mask=row < HEIGHT, other=0.0)
    tl.store(out_ptr + at, tl.sum(total, 1)[:, None])


@triton.jit
def growing_steps(x_ptr, out_ptr, count, decay):
    """The steps of a pointer, of an index and of a running sum are the loop's own variables."""
    i = tl.arange(0, 512)
    pointers, index, step, total = x_ptr + i, i, 1, 0.0
    for turn in range(count):
        total = total * decay + tl.sum(tl.load(pointers) + tl.load(x_ptr + index))
        pointers += turn
        index += step
        step, decay = step * 2, decay - 0.25
    tl.store(out_ptr, total)
