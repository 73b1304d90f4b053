"""The attention library's kernels. runtime/attention/ checks the arguments and launches them."""

# ruff: noqa: F401
from backward import backward_keys, backward_queries
from decoding import decode, merge_splits
from forward import forward, transform
from learning import backward_extras, clear_sums, round_sums, transform_extras
from notes import refine_notes, take_notes
from plans import draw_plan, inspect_mask, plan
from serving import merge_step, plan_step, serve
