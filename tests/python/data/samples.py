"""Kernels that show what reached them."""

import triton
import triton.language as tl


@triton.jit
def copy(x, out, n, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n), mask=i < n)


@triton.jit
def put(out, value):
    tl.store(out, value)


@triton.jit(do_not_specialize=["a"], do_not_specialize_on_alignment=["b"])
def plain(out, a, b, c: tl.int64):
    tl.store(out, a + b + c)


@triton.jit
def double(x):
    return 2 * x


@triton.jit
def apply(out, extra, F: tl.constexpr, T: tl.constexpr, MODE: tl.constexpr):
    table, (index, shift) = extra
    value = F(tl.load(table + index)).to(T)
    tl.store(out, value + shift if MODE == "add" else value - shift)


@triton.jit
def named_like_options(target, stream, num_warps: tl.constexpr):
    tl.store(target, stream + num_warps)


@triton.jit
def indirect(addresses, out):
    tl.store(out, tl.load(tl.load(addresses).to(tl.pointer_type(tl.int32))))


@triton.jit
def corner(source, out):
    i = tl.arange(0, 16)
    tl.store(out + i[:, None] * 16 + i[None, :], source.load([16, 16]))


@triton.jit
def chatty(n):
    tl.device_print("n is", n)
    tl.device_assert(n < 10, "n is too large")


@triton.heuristics({"ROWS": lambda args: args["x"].shape[0]})
@triton.jit
def rows(x, ROWS: tl.constexpr):
    tl.store(x, ROWS)


@triton.autotune([triton.Config({"BLOCK": 3}), triton.Config({"BLOCK": 128}, num_warps=2),
                  triton.Config({"BLOCK": 256}, num_warps=8)], key=["n"])
@triton.jit
def tuned(out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, BLOCK, mask=i < n)


@triton.jit
def product(a, b, c, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@triton.jit
def only_nvidia(out):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.inline_asm_elementwise("add.s32 $0, $1, 1;", "=r,r", [i], tl.int32, True, 1))


def covering(configs, named, **_):
    return [config for config in configs if config.kwargs["BLOCK"] >= named["n"]]


@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128}, num_warps=32)],
                 key=["n"], prune_configs_by={"early_config_prune": covering})
@triton.jit
def pruned(out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, i, mask=i < n)


@triton.jit
def masked_product(a, b, c):
    i = tl.arange(0, 32)
    at = i[:, None] * 32 + i[None, :]
    tl.store(c + at, tl.where(i[:, None] >= i[None, :], tl.dot(tl.load(a + at), tl.load(b + at)), -1e30))


@triton.jit
def clocked(out):
    tl.store(out, tl.extra.cuda.smid() * 0)


GAIN, PAIR = tl.constexpr(2), tl.constexpr((1, 2))


@triton.jit
def gained():
    return GAIN * 10 + PAIR[0]
