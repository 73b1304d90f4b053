"""Which softmaxes skip their rescaling, and why the others do not."""

import nereid
import pytest
from support import ROOT

LAGS = "rescales only when a maximum has grown"


def compiled(form="plain", keys=16, dtype="fp16", target="sm_90a", **options):
    kernel = nereid.load(ROOT / "tests/conformance/lag_kernels.py").attend
    return kernel.compile(f"{f'*{dtype}:16, ' * 3}{'*fp32:16, ' * 4}i32:16, fp32, '{form}', {keys}, 64", target, **options)


def remarks(*arguments, **options):
    return "\n".join(remark.message for remark in compiled(*arguments, **options).remarks())


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize("form", ["plain", "scaled maximum", "carried guard", "local guard"])
def test_each_spelling_lags(form, dtype):
    assert LAGS in remarks(form, dtype=dtype)


def test_a_vote_guards_the_rescaling():
    assert compiled().text("wave").count("wave.vote") > compiled(keys=32).text("wave").count("wave.vote")


@pytest.mark.parametrize("options, reason", [({"form": "squared"}, "other uses"), ({"form": "watched"}, "other uses"),
                                             ({"form": "no maximum"}, "running maximum"), ({"dtype": "fp32"}, "16 bits")])
def test_obstacles_are_named(options, reason):
    (line,) = (line for line in remarks(**options).splitlines() if "rescales" in line)
    assert line.startswith("every step") and reason in line


@pytest.mark.parametrize("options", [{"keys": 32}, {"reassociate": False}, {"target": "gfx942"}])
def test_it_is_left_alone(options):
    assert "rescales" not in remarks(**options)
