"""A live function's pruners, hooks and heuristics are called as Triton calls them."""

import functools

import nereid
import numpy as np
import pytest
from support import DATA, python, stand_in

triton = pytest.importorskip("triton")
tl = triton.language
ON = {"target": "sm_90a"}


@triton.jit
def fill(x, n, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


@triton.jit
def shown(out, n, B: tl.constexpr, C: tl.constexpr = 0):
    tl.store(out, B * 100 + C)


def blocks(*sizes, **options):
    return [triton.Config({"B": size}, **options) for size in sizes]


def stored(kernel, n, **keywords):
    kernel[(1,)](out := np.zeros(1, np.int32), n, **keywords, **ON)
    return out[0]


def by_numpy(configs, args, **_):
    return [c for c in configs if c.kwargs["B"] >= np.maximum(args["n"], 1)]


def by_rewriting(configs, args, **_):
    return [triton.Config({"B": 32}, num_ctas=2)]


def by_changing(configs, args, **_):
    configs[0].kwargs["B"] = triton.next_power_of_2(args["n"])
    return configs[:1]


@pytest.mark.parametrize("rules", [
    {"early_config_prune": by_numpy}, {"early_config_prune": by_rewriting}, {"early_config_prune": by_changing},
    {"early_config_prune": functools.partial(by_numpy)}, {"early_config_prune": eval("lambda c, a, **_: c[1:]")},
    {"perf_model": lambda n, B, **_: np.abs(B - 1.5 * n), "top_k": 1},
    {"perf_model": lambda B, **_: -B, "top_k": 0.5}])
def test_pruned_configuration_never_runs(rules):
    nereid.jit(triton.autotune(blocks(8, 16), ["n"], prune_configs_by=rules)(fill))[(1,)](
        x := np.zeros(12, np.float32), 12, **ON)
    assert x.sum() == 12


def test_a_pruner_is_asked_once_for_the_same_arguments_and_again_for_others():
    asked = []

    def prune(configs, named, **keywords):
        asked.append((sorted(named), keywords["n"]))
        return by_numpy(configs, keywords)

    kernel = nereid.jit(triton.autotune(blocks(8, 16), [], prune_configs_by={"early_config_prune": prune})(shown))
    out = np.zeros(1, np.int32)
    for n, want in ((4, 800), (12, 1600), (4, 800)):
        kernel[(1,)](out, n=n, **ON)
        assert out[0] == want
    assert asked == [(["out"], 4), (["out"], 12)]
    with pytest.raises(Exception, match="No valid autotuner configs"):
        kernel[(1,)](out, n=17, **ON)
    kernel[(1,)](out, n=17, B=4, **ON)
    assert out[0] == 400


def test_hook_of_a_configuration_runs():
    tuned = triton.autotune(blocks(16, pre_hook=lambda args: args["x"].fill(0)), ["n"])(fill)
    nereid.jit(tuned)[(1,)](x := np.full(12, 100, np.float32), 12, **ON)
    assert x.sum() == 12


def test_hooks_run_once_for_each_launch_and_in_order():
    calls = []
    inner = triton.jit(shown.fn)
    kernel = nereid.jit(triton.heuristics({"n": lambda args: calls.append("outer") or 5})(triton.autotune(
        blocks(8, 16, pre_hook=lambda args: calls.append(("config", args["n"], args["B"], args["num_warps"]))), ["n"],
        pre_hook=lambda args, reset_only=False: calls.append(("tuner", reset_only)))(
            triton.heuristics({"C": lambda args: calls.append("inner") or int(np.log2(args["B"]))})(inner))))
    inner.add_pre_run_hook(lambda out, **keywords: calls.append(("run", keywords["C"])))
    for _ in range(2):
        kernel[(1,)](out := np.zeros(1, np.int32), **ON)
    launch = [("config", 5, 8, 4), "inner", ("run", 3)]
    assert (out[0], calls) == (803, ["outer", ("tuner", True), *launch, "outer", *launch])


def test_a_pre_run_hook_runs_without_tuning_even_if_it_is_added_later():
    kernel = nereid.jit(inner := triton.jit(fill.fn))
    kernel[(1,)](x := np.zeros(4, np.float32), 4, B=4, **ON)
    inner.add_pre_run_hook(lambda x, n, **_: x.fill(10))
    kernel[(1,)](x, 4, B=4, **ON)
    assert list(x) == [11] * 4


def test_a_heuristic_replaces_a_configurations_value_but_not_the_callers():
    kernel = nereid.jit(triton.autotune(blocks(8, 16), [])(triton.heuristics({"B": lambda a: a["B"] + 1})(shown)))
    assert (stored(kernel, 0), stored(kernel, 0, B=3)) == (900, 300)


def test_a_hook_may_set_a_descriptors_block():
    @triton.jit
    def total(rows, out, B: tl.constexpr):
        tl.store(out, tl.sum(rows.load([0])))

    def set_block(args):
        args["rows"].block_shape = [args["B"]]

    from triton.tools.tensor_descriptor import TensorDescriptor

    rows = object.__new__(TensorDescriptor)  # Its constructor takes only PyTorch's tensors.
    vars(rows).update(base=np.ones(64, np.float32), shape=[64], strides=[1], block_shape=[4], padding="zero")
    nereid.jit(triton.autotune(blocks(16, 32, pre_hook=set_block), [])(total))[(1,)](
        rows, out := np.zeros(1, np.float32), **ON)
    assert out[0] == 16


def test_what_a_hook_raises_reaches_the_caller():
    kernel = nereid.jit(triton.autotune(blocks(8, 16, pre_hook=lambda args: args["absent"]), [])(fill))
    with pytest.raises(KeyError, match="absent"):
        kernel[(1,)](x := np.zeros(4, np.float32), 4, **ON)
    assert not x.any()


def test_preparing_runs_no_hook_of_a_configuration():
    kernel = nereid.jit(triton.autotune(blocks(8, 16, pre_hook=lambda args: args["x"].fill(1)), ["n"],
                                        prune_configs_by={"early_config_prune": by_numpy})(fill))
    kernel.prepare_for(x := np.zeros(12, np.float32), 12, **ON)
    assert not x.any()
    kernel.freeze()
    kernel[(1,)](x, 12, **ON)
    assert x.sum() == 24


def test_configurations_that_are_replaced_later_are_followed():
    kernel = nereid.jit(tuned := triton.autotune(blocks(8), [])(shown))
    assert stored(kernel, 0) == 800
    tuned.configs = blocks(32)
    assert stored(kernel, 0) == 3200


def test_hooks_surround_each_trial_on_a_gpu(tmp_path):
    python(DATA / "hooks_on_stand_in.py", tmp_path / "tuning.json", env=stand_in("sm_90"))
