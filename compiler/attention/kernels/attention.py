"""The attention library's kernels. runtime/attention/ checks the arguments and launches them."""

# ruff: noqa: F401
from backward import backward_at_once, backward_keys, backward_queries, clear_rows, scale_rows
from checks import check_blocks
from decoding import decode, merge_splits
from forward import forward, transform
from fp8_values import deal_values
from learning import backward_extras, clear_sums, round_sums, transform_extras
from notes import refine_notes, take_notes
from pages import transform_tokens
from plans import draw_plan, inspect_mask, plan
from selection import select_blocks
from serving import merge_step, plan_items, plan_step, serve
