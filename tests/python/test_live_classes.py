"""Aggregates and context managers that Python has made, under each release of Triton."""

import importlib.util

import nereid
import pytest
import torch
import triton
import triton.language as tl
import triton.profiler.language as proton
from support import NEWEST_TRITON, ROOT, needs_newest_triton, python

IS_NEWEST = hasattr(triton, "aggregate")
only_in_the_newest = pytest.mark.skipif(not IS_NEWEST, reason="runs in a process of its own, under Triton 3.9")


@pytest.fixture(params=["jit", "install"])
def launch(request, tmp_path, monkeypatch):
    if request.param == "jit":
        yield lambda kernel, *args, **options: nereid.jit(kernel)[(1,)](
            *(each.numpy() if torch.is_tensor(each) else each for each in args), **options, target="sm_90a")
        return
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    nereid.install(target="gfx942", strict=True)
    yield lambda kernel, *args, **options: kernel[(1,)](*args, **options)
    nereid.uninstall()


OFFSET = tl.constexpr(0)


@tl.core._aggregate
class Cursor:
    at: tl.tensor
    WIDTH: tl.constexpr

    @triton.constexpr_function
    def __init__(self, at, WIDTH):
        self.at = at
        self.WIDTH = tl.constexpr(WIDTH)

    @triton.jit
    def read(self):
        return tl.load(self.at + tl.arange(0, self.WIDTH)) + OFFSET

    @triton.jit
    def next(self):
        return Cursor(self.at + self.WIDTH, self.WIDTH)


@triton.jit
def column_sums(x, out, rows):
    cursor = Cursor(x, 8)
    total = tl.zeros((cursor.WIDTH,), tl.float32)
    for _ in range(rows):
        with proton.scope("row"):
            total += cursor.read()
        cursor = cursor.next()
    tl.store(out + tl.arange(0, 8), total)


def test_a_loop_carries_an_aggregate(launch):
    x, out = torch.arange(40.0).view(5, 8), torch.zeros(8)
    launch(column_sums, x, out, 5)
    assert torch.equal(out, x.sum(0))


def test_a_method_follows_its_globals(monkeypatch):
    x, out, kernel = torch.zeros(8).numpy(), torch.zeros(8).numpy(), nereid.jit(column_sums)
    for offset in (1, 2):
        monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(offset))
        kernel[(1,)](x, out, 1, target="gfx942")
        assert (out == offset).all()


@triton.jit
def negate(x, out):
    tl.store(out, -tl.load(x))
    tl.store(out + 1, tl.extra.cuda.num_warps())


def test_the_installed_release_decides(launch):
    out = torch.ones(2)
    launch(negate, torch.zeros(1), out, num_warps=2)
    assert out.tolist() == [0, 2] and out[0].signbit() == IS_NEWEST


@pytest.fixture(scope="module")
def kernels():
    spec = importlib.util.spec_from_file_location("aggregate_kernels", ROOT / "tests/conformance/aggregate_kernels.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@only_in_the_newest
def test_generated_constructors_and_inheritance(launch, kernels):
    x, out = torch.arange(32.0), torch.zeros(3, 8)
    launch(kernels.inherited, x, out)
    assert torch.equal(out, torch.stack([x[:8], x[:16:2], x[1:25:3]]))
    x, chosen, out = x.view(4, 8), torch.tensor([True, False, True, True]), torch.zeros(2, 8)
    launch(kernels.moments_of_chosen_rows, x, chosen, out, 4, WIDTH=8)
    assert torch.equal(out, torch.stack([x[chosen].sum(0), (x[chosen] ** 2).sum(0)]))


@only_in_the_newest
def test_operators(launch, kernels):
    re, im, is_large = torch.linspace(-1, 1, 32), torch.linspace(2, 0, 32), torch.zeros(32, dtype=bool)
    c = torch.complex(re, im)
    launch(kernels.complex_steps, re, im, is_large, 1)
    torch.testing.assert_close(torch.complex(re, im), 0.5 * c * c - c)
    assert torch.equal(is_large, (0.5 * c * c - c).abs() > 1)


@only_in_the_newest
def test_nesting_and_a_global_instance(launch, kernels):
    x, out = torch.arange(16.0), torch.zeros(2, 4)
    launch(kernels.nested, x, out, True)
    assert torch.equal(out, torch.tensor([[2], [8]]) * (x[8:12] + x[12:]))


@only_in_the_newest
def test_managers(launch, kernels):
    log, seen = torch.zeros(2, 1, dtype=torch.int32)
    launch(kernels.managers, log, seen)
    assert (log.item(), seen.item()) == (1239321, 101)


@needs_newest_triton
def test_the_same_under_the_newest_triton():
    done = python("-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "not the_same", env=NEWEST_TRITON)
    assert " passed" in done.stdout and "skipped" not in done.stdout
