"""Operands reach a product whichever way they lie in memory, and programs keep their positions."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("orders", ["CC", "FF"])
@pytest.mark.parametrize("dtype, m, n, bk, num_warps", [
    (np.float16, 64, 64, 64, 4), (ml_dtypes.bfloat16, 16, 128, 32, 2), (np.int8, 64, 64, 64, 2),
    (ml_dtypes.float8_e5m2, 32, 64, 128, 4), (np.float32, 32, 32, 16, 1),
])
def test_a_loop_of_products_over_either_memory_order(run, dtype, m, n, bk, num_warps, orders):
    k = 2 * bk + 16
    rng = np.random.default_rng(k)
    a, b = (rng.integers(-3, 4, shape).astype(dtype, order=order) for shape, order in zip([(m, k), (k, n)], orders, strict=True))
    out = np.zeros((m, n), np.int32 if dtype == np.int8 else np.float32)
    strides = [stride // a.itemsize for stride in a.strides + b.strides]
    run("staging_kernels:product", a, b, out, k, *strides, M=m, N=n, BK=bk, num_warps=num_warps)
    assert_array_equal(out, a.astype(np.float64) @ b.astype(np.float64))


def test_a_tile_that_few_threads_copy_arrives_in_time(run):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (128, 80)).astype(np.float16), rng.integers(0, 256, (40, 32), np.uint8)
    out = np.zeros((128, 32), np.float32)
    run("staging_kernels:small_beside_large", a, b, out, num_warps=8, num_stages=3)
    assert_array_equal(out, a.astype(float) @ np.stack([b & 15, b >> 4], 1).reshape(80, 32))


@pytest.mark.parametrize("grid", [(300, 1), (19, 15)])
def test_every_program_of_a_large_grid_runs_once(run, grid):
    seen = np.zeros((grid[1], grid[0], 16), np.float32)
    run("staging_kernels:visit", np.ones((16, 16), np.float16), seen, grid=grid, num_warps=1)
    y, x, _ = np.indices(seen.shape)
    assert_array_equal(seen, 16 + x + 1000 * y)


def uneven_case(grid, axis):
    rng = np.random.default_rng(grid)
    a, b = rng.integers(-2, 3, (2, 8, 64, 64)).astype(np.float16)
    lengths = rng.integers(0, 4, grid[::-1], np.int32) if axis is None else np.indices(grid[::-1])[2 - axis] // 2
    sums = np.cumsum([np.zeros(64), *(a.astype(float) @ b).sum(2)], 0)
    return (a, b, lengths.astype(np.int32)), sums[lengths.ravel()] + np.arange(1, lengths.size + 1)[:, None]


@pytest.mark.parametrize("axis", [0, 1, None])
def test_programs_of_uneven_length_each_run_once_in_every_launch(run, backend, axis):
    many = 97 if backend in ("gpu", "triton") else 2
    for grid in [(5, 3, many), (1, 1, 1), (2, 1, 2), (9, 1, many), (1, 7, many)]:
        inputs, expected = uneven_case(grid, axis)
        out = np.zeros_like(expected, np.float32)
        run("staging_kernels:uneven", *inputs, out, AXIS=axis, grid=grid)
        assert_array_equal(out, expected)


def test_launches_that_overlap_do_not_share_their_programs(backend, request):
    if backend != "gpu":
        pytest.skip("simulated launches of one kernel do not overlap")
    import nereid
    import torch
    grid, rounds = (15, 16, 20), 4
    inputs, expected = uneven_case(grid, None)
    launch = nereid.load(request.path.with_name("staging_kernels.py")).uneven[grid]
    inputs = [torch.from_numpy(x).cuda() for x in inputs]
    streams = [torch.cuda.Stream(priority=-(i % 3)) for i in range(90)]
    outs = torch.zeros((len(streams) + 1, *expected.shape), device="cuda")
    launch(*inputs, outs[0].clone(), None)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=streams[0]):
        launch(*inputs, outs[-1], None)
    torch.cuda.synchronize()
    torch.cuda._sleep(50_000_000)  # holds all the launches back, so that they start together
    for stream in streams:
        stream.wait_stream(torch.cuda.current_stream())
    for _ in range(rounds):
        graph.replay()
        for stream, out in zip(streams, outs):
            with torch.cuda.stream(stream):
                launch(*inputs, out, None)
    torch.cuda.synchronize()
    assert (outs == torch.from_numpy(rounds * expected).cuda()).all()
