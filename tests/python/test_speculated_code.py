"""Which softmaxes try their steps without a maximum, and why the others do not."""

import nereid
import pytest
from support import ROOT

QUICK = "takes a maximum only where"


def remarks(form="plain", keys=64, dtype="fp16", target="sm_90a", **options):
    kernel = nereid.load(ROOT / "tests/conformance/speculated_kernels.py").attend
    signature = f"{f'*{dtype}:16, ' * 3}{'*fp32:16, ' * 3}i32:16, fp32, '{form}', {keys}"
    return "\n".join(remark.message for remark in kernel.compile(signature, target, **options).remarks())


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize("form", ["plain", "base 2", "scaled maximum", "guarded", "two loops", "promised", "floor",
                                  "if positive"])
def test_each_spelling_is_speculated(form, dtype):
    found = remarks(form, dtype=dtype)
    assert QUICK in found and "every step" not in found


@pytest.mark.parametrize("form", ["maximum", "watched", "other base", "softened", "by columns", "rise", "tiny maximum",
                                  "or maximum", "or one"])
def test_a_result_that_depends_on_the_maximum_keeps_it(form):
    found = remarks(form)
    assert QUICK not in found and "depends on the true maximum" in found


@pytest.mark.parametrize("options, reason", [({"maxnreg": 96}, "registers cannot hold"),
                                             ({"num_warps": 16, "pin_schedule": True}, "several waves share a row")])
def test_other_obstacles_are_named(options, reason):
    found = remarks(**options)
    assert QUICK not in found and reason in found


@pytest.mark.parametrize("options", [{"keys": 32}, {"reassociate": False}, {"target": "gfx942"}])
def test_it_is_left_alone(options):
    assert "maximum" not in remarks(**options)


def test_only_a_maximum_can_be_promised():
    source = """
import triton
import triton.language as tl
from triton.language.extra.nereid import assume_reference

@triton.jit
def kernel(x):
    assume_reference(tl.load(x))
"""
    with pytest.raises(nereid.Error, match=r"(?s):8:.*tl\.maximum"):
        nereid.parse(source).kernel.compile("*fp32", "sm_90a")
