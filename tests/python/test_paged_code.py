"""When the copy engine takes pages, and when two warp groups take turns."""

import nereid
import pytest
from support import ROOT

PAGED, GATHERED, TURNS = "a bulk copy for each page", "a producer gathers this", "take turns"


def remarks(page=16, block=64, is_aligned=True, rows=64, **options):
    kernel = nereid.load(ROOT / "tests/conformance/page_kernels.py").weighted_keys
    signature = f"*fp16:16, *fp16:16, *i32:16, *fp32:16, i32, i32, i32:16, i32:16, {page}, {block}, {is_aligned}, {rows}"
    return "\n".join(remark.message for remark in kernel.compile(signature, "sm_90a", pin_schedule=True, **options).remarks())


@pytest.mark.parametrize("page, block", [(16, 64), (16, 32), (32, 128), (64, 64), (256, 64)])
def test_each_page_is_a_box(page, block):
    assert PAGED in remarks(page, block) and GATHERED not in remarks(page, block)


@pytest.mark.parametrize("options", [{"page": 8}, {"is_aligned": False}])
def test_short_pages_and_starts_within_one_are_gathered(options):
    assert GATHERED in remarks(**options) and PAGED not in remarks(**options)


def test_two_groups_take_turns_at_long_products():
    assert TURNS in remarks(block=128, rows=128, num_warps=8)
    assert TURNS not in remarks(block=32, rows=128, num_warps=8)
    assert TURNS not in remarks(block=128, rows=64, num_warps=4)
