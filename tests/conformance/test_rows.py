import numpy as np
import pytest
from numpy.testing import assert_array_equal


def rows(n, dtype):
    values = np.random.default_rng(n).integers(-9, 10, 17 * n + 1).astype(dtype)
    return values[1:].reshape(17, n)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_a_reduction_sees_each_element_of_an_unaligned_row_at_its_position(run, dtype):
    for n in (3, 509, 511, 513, 1531):
        x, out = rows(n, dtype), np.zeros(17, np.int32)
        run("row_kernels:weighted_row_sum", x, out, n, BLOCK=512, num_warps=1, grid=(17,))
        padded = np.pad(x.astype(int), ((0, 0), (0, -n % 512)), constant_values=3)
        assert_array_equal(out, padded @ (np.arange(padded.shape[1]) % 7))


def test_an_unaligned_row_keeps_its_order_where_that_matters(run):
    x, out = rows(509, np.float32), np.zeros(17, np.int32)
    run("row_kernels:row_argmax", x, out, 509, BLOCK=512, num_warps=1, grid=(17,))
    assert_array_equal(out, x.argmax(1))


def test_a_maximum_keeps_the_negation_of_its_operands(run):
    x, out = np.random.default_rng(0).integers(1, 10**6, (4, 512), np.int32), np.zeros(4, np.int32)
    run("row_kernels:largest_negation", x, out, BLOCK=512, num_warps=1, grid=(4,))
    assert_array_equal(out, -x.min(1))


@pytest.mark.parametrize("n, block, tile_rows, num_warps", [(768, 1024, 1, 1), (5120, 8192, 1, 16), (1536, 2048, 2, 16),
                                                            (9000, 16384, 1, 32), (48, 64, 4, 8)])
def test_rows_of_a_constant_length(run, backend, n, block, tile_rows, num_warps):
    if num_warps > 16 and backend.startswith("gfx9"):
        pytest.skip("a program has at most 1024 threads")
    x, out = np.random.default_rng(n).integers(0, 500, (3, n)).astype(np.float16), np.zeros(n + 6, np.float32)
    run("row_kernels:statistics", x, out, 3, N=n, BLOCK=block, ROWS=tile_rows, num_warps=num_warps, grid=(3,))
    np.testing.assert_array_equal(out, [*x.sum(0, dtype=float), *x.sum(1, dtype=float), *x.argmax(1)])


def test_a_sum_of_nans_with_different_payloads(run):
    x, out = (np.arange(512, dtype=np.uint32) + 0x7FC00000).view(np.float32), np.zeros(1, np.float32)
    run("row_kernels:total", x, out, 512)
    assert np.isnan(out).all()


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
@pytest.mark.parametrize("width", [1, 7, 15, 17, 255, 257, 300, 511])
def test_aligned_rows_that_end_within_a_vector(run, dtype, width):
    """The last row ends with its array, so a whole vector there would be out of bounds."""
    rows, pitch = 5, 512
    x = np.random.default_rng(width).integers(-9, 9, (rows - 1) * pitch + width).astype(dtype)
    y, sums = np.full_like(x, 77), np.zeros(rows, np.float32)
    run("row_kernels:padded_rows", x, y, sums, rows, width, pitch, 2, 256, grid=(3,))
    inside = np.arange(len(x)) % pitch < width
    assert_array_equal(y, np.where(inside, x + 1, 77))
    assert_array_equal(sums, [x[row * pitch:][:width].sum(dtype=np.float32) + 3 * (-width % 256) for row in range(rows)])


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
@pytest.mark.parametrize("count, width", [(1, 2), (3, 4), (5, 8), (9, 16), (17, 32)])
def test_a_constant_count_that_cuts_a_vector_of_every_thread(run, dtype, count, width):
    x = np.random.default_rng(count).integers(10, 99, (256, width)).astype(dtype)
    loaded, stored = np.zeros_like(x), np.zeros_like(x)
    run("row_kernels:first_channels", x, loaded, stored, count, width)
    assert_array_equal(loaded, np.where(np.arange(width) < count, x, 5))
    assert_array_equal(stored, np.where(np.arange(width) < count, x, 0))
