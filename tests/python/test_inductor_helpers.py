"""The jit functions that torch.compile's kernels call, in the simulator."""

from pathlib import Path

import nereid
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA


@pytest.fixture(scope="module", params=["a file, sm_90a, 3.6", "live, gfx942, 3.9"])
def run(request):
    kind, target, version = request.param.split(", ")
    if kind == "live":
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(DATA)
            import inductor_kernels
        find = lambda name: nereid.jit(getattr(inductor_kernels, name), triton_version=version)
    else:
        module = nereid.load(DATA / "inductor_kernels.py", include_dirs=[Path(torch.__file__).parents[1]], triton_version=version)
        find = lambda name: getattr(module, name)
    return lambda name, *args, grid=1, **constants: find(name)[(grid,)](*args, **constants, target=target)


def sample(dtype, seed=0):
    """It has ties and, if it can, a NaN in two of its four rows."""
    x = np.random.default_rng(seed).integers(-9, 9, (4, 32)).astype(dtype)
    x[3] = np.minimum(x[3], 2)
    if x.dtype.kind == "f":
        x[0, 7] = x[1, 9] = x[1, 20] = np.nan
    return x


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_floor_division(run, dtype):
    x, y, out = sample(dtype), sample(dtype, 1) | 1, np.zeros((2, 4, 32), dtype)
    run("division", x, y, out)
    assert_array_equal(out, np.divmod(x, y))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementwise(run, dtype):
    x, y, out = sample(dtype), sample(int, 1).astype(dtype) * 0.3, np.zeros((6, 4, 32), dtype)
    run("elementwise", x, y, out)
    assert_array_equal(out[:4], [np.minimum(x, y), np.maximum(x, y), *np.frexp(y)])
    assert_allclose(out[4:], [np.exp(x)] * 2, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_reductions(run, dtype):
    x, out = sample(dtype), np.zeros((9, 4))
    run("reductions", x, out)
    assert_array_equal(out, [x.min(1), x.max(1), x.min(1), x.argmin(1), x.max(1), x.argmax(1), (x > 2).any(1),
                             x[:, :4].prod(1), x[:, 5]])


@pytest.mark.parametrize("fast", [False, True])
def test_welford_and_online_softmax(run, fast):
    x, out = np.random.default_rng(0).normal(size=(3, 4, 32)).astype(np.float32), np.zeros((5, 4))
    run("statistics", x, out, 3, FAST=fast)
    most = x.max((0, 2))
    total = (np.exp(x - most[:, None]) * (x >= -1)).sum((0, 2))
    assert_allclose(out, [x.mean((0, 2)), 96 * x.var((0, 2)), [96] * 4, most, total], rtol=1e-5, atol=1e-6)


def test_random_integers(run):
    out = np.zeros((3, 64), np.int64)
    run("random_integers", out, 1234, -5, 2**40)
    assert out[0].tolist() == [(high << 32 | low) % (2**40 + 5) - 5 for low, high in out[1:].T.tolist()]
    assert len(set(out[0])) == 64


@pytest.mark.parametrize("right, is_sorted", [(False, True), (True, False)])
def test_bucketize(run, right, is_sorted):
    x, edges, out = sample(np.int32), np.array([3, -7, 0, 5, -2, 0, 7], np.int32), np.zeros((4, 32), np.int64)
    run("bucketize", x, *((np.sort(edges), None) if is_sorted else (edges, edges.argsort())), out, RIGHT=right)
    assert_array_equal(out, np.searchsorted(np.sort(edges), x, "right" if right else "left"))


@pytest.mark.parametrize("dtype, n, stable, descending", [
    (np.float32, None, True, False), (np.float16, 27, True, True), (np.int64, 27, False, False)])
def test_sort(run, dtype, n, stable, descending):
    x, out = sample(dtype), np.zeros((2, 4, 32))
    run("sort", x, out, n, STABLE=stable, DESCENDING=descending)
    want = torch.from_numpy(x[:, :n]).sort(stable=True, descending=descending)
    values, places = out[:, :, :n]
    assert_array_equal(values, want.values)
    assert_array_equal(np.take_along_axis(x, places.astype(int), 1), want.values)
    assert not stable or (places == want.indices.numpy()).all()


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_scan_across_programs(run, dtype):
    x, out = sample(int).astype(dtype).ravel(), np.zeros(128, dtype)
    run("split_scan", x, out, np.zeros(12, np.uint64), grid=4)
    assert_array_equal(out, x.cumsum())


def test_a_barrier_across_programs(run):
    def totals(n):
        out = np.zeros(n, np.int32)
        run("cooperate", np.zeros(n, np.int32), out, np.zeros(1, np.uint32), grid=n, N=n)
        return out.tolist()

    assert (totals(4), totals(5)) == ([10] * 4, [15] * 5)
    with pytest.raises(nereid.Error, match="too many"):
        totals(6)
