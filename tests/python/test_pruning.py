"""The pruners, hooks and heuristics of a parsed file are evaluated or refused, in launches and in bundles."""

import json
import re

import nereid
import numpy as np
import pytest
from support import cli

SOURCE = """
import triton, triton.language as tl, host
def prune(configs, named, **keywords):
    n = named["n"]
    {body}
@triton.autotune({configs}, key={key}, {options})
@triton.jit
def k(out, n, B: tl.constexpr = 1):
    tl.store(out, B)
"""
CONFIGS = "[triton.Config({'B': b}) for b in (8, 16, 32)]"
COVERING = "return [c for c in configs if c.kwargs['B'] >= n]"


def source(body=COVERING, configs=CONFIGS, key=("n",), options="prune_configs_by={'early_config_prune': prune}"):
    return SOURCE.format(body=body, configs=configs, key=list(key), options=options)


def stored(module, n, length=1, **keywords):
    module.k[(1,)](out := np.zeros(length, np.int32), n, **keywords, target="sm_80")
    return out[0]


@pytest.mark.parametrize("key", [["n"], []])
@pytest.mark.parametrize("body, want", [
    (COVERING, [8, 16, 32, 8]),
    ("return [triton.Config({'B': triton.next_power_of_2(n)})]", [4, 16, 32, 4]),
    ("configs[0].kwargs['B'] += n; return configs[:1]", [12, 20, 28, 12]),
    ("return configs[named['out'].shape[0] // 10:]", [8, 16, 32, 8])])
def test_each_launch_runs_what_the_pruner_keeps_for_it(body, want, key):
    module = nereid.parse(source(body, key=key))
    assert [stored(module, n, n) for n in (4, 12, 20, 4)] == want


def test_a_performance_model_keeps_its_best():
    module = nereid.parse(source(options="prune_configs_by={'perf_model': lambda n, B, **_: abs(B - n), 'top_k': 1}"))
    assert [stored(module, n) for n in (30, 15, 2)] == [32, 16, 8]


def test_a_pruner_sees_the_heuristics_before_it():
    text = source("return configs[keywords['SKIP']:]").replace("n, B: tl.constexpr", "n, SKIP: tl.constexpr, B: tl.constexpr")
    module = nereid.parse(text.replace("@triton.auto", "@triton.heuristics({'SKIP': lambda a: a['n'] % 3})\n@triton.auto"))
    assert [stored(module, n) for n in (3, 5)] == [8, 32]


NEEDS_PYTHON = {
    "pruner": (source("return host.pick(configs)"), "early_config_prune"),
    "imported pruner": (source(options="prune_configs_by={'early_config_prune': host.prune}"), "early_config_prune"),
    "rules": (source(options="prune_configs_by=host.rules"), "early_config_prune"),
    "change": (source("host.shuffle(configs); return configs"), "early_config_prune"),
    "model": (source(options="prune_configs_by={'perf_model': host.model, 'top_k': 1}"), "perf_model"),
    "hook": (source(configs="[triton.Config({'B': 8}, pre_hook=host.zero)]", options=""), "pre_hook"),
    "tuner's hook": (source(options="pre_hook=lambda args, reset_only=False: args['out'].zero_()"), "pre_hook"),
    "later hook": (source(options="post_hook=host.restore"), "post_hook"),
    "configurations": (source(configs="host.configs()", options=""), "may set 'B'"),
}


@pytest.mark.parametrize("name", NEEDS_PYTHON)
def test_what_needs_python_is_refused_unless_the_values_are_given(tmp_path, name):
    text, word = NEEDS_PYTHON[name]
    (path := tmp_path / "k.py").write_text(text)
    with pytest.raises(nereid.Error, match=word):
        stored(nereid.load(path), 4)
    assert stored(nereid.load(path), 4, B=64) == 64
    words = ("compile", path, "-n", "k", "-t", "gfx942", "--emit", "bundle", "-o", tmp_path / "out", "-s")
    assert word in cli(*words, "*i32, i32", status=1).stderr
    cli(*words, "*i32, i32, 64")


def test_a_pruner_that_keeps_nothing_stops_the_launch():
    with pytest.raises(nereid.Error, match="keeps no configuration"):
        stored(nereid.parse(source()), 33)


def test_a_configuration_and_a_heuristic_may_set_options():
    text = source(configs="[triton.Config({'B': 8, 'enable_fp_fusion': False})]", options="")
    text = text.replace("tl.store(out, B)", "tl.store(out, tl.load(out) * tl.load(out) + tl.load(out + 1))")
    nereid.parse(text).k[(1,)](x := np.float32([1 + 2**-12, -1]), 0, target="sm_80")
    assert x[0] == 2**-11, 'the fused result is 2**-11 + 2**-24'

    text = re.sub("@triton.autotune.*", "@triton.heuristics({'num_warps': lambda a: a['n']})", source())
    module = nereid.parse(text, on_compile=(events := []).append)
    stored(module, 2), stored(module, 2, num_warps=8)
    assert [event.num_warps for event in events] == [2, 8]


@pytest.mark.parametrize("body", ["return configs if n / 2 > 3 else configs[1:]", "return configs[str(n) == '5':]",
                                  "return configs[named['out'].shape[0] > 5:]",
                                  "return [triton.Config({'B': triton.next_power_of_2(n)})]"])
def test_a_bundle_refuses_a_condition_that_it_cannot_carry(tmp_path, body):
    (tmp_path / "k.py").write_text(source(body))
    done = cli("compile", tmp_path / "k.py", "-n", "k", "-s", "*i32, i32", "-t", "gfx942", "--emit", "bundle", "-o",
               tmp_path / "out", status=1)
    assert "early_config_prune" in done.stderr and not (tmp_path / "out").exists()


def test_a_signatures_constants_are_pruned_for():
    assert nereid.parse(source()).k.compile("*i32, 12", "sm_80").signature == "*i32, 12, 16"


def test_a_tuning_file_that_cannot_be_used_is_refused(tmp_path):
    choice = {"kernel": "k", "device": "any", "target": "sm_80", "key": {"n": "4", "out": "*i32"}, "values": {"B": "8"},
              "num_warps": 4, "num_stages": 3}
    (tmp_path / "t.json").write_text(json.dumps({"format": "nereid-tuning", "version": 1, "choices": [choice]}))
    common = (tmp_path / "k.py", "-n", "k", "-t", "sm_80", "--tuning", tmp_path / "t.json")
    (tmp_path / "k.py").write_text(NEEDS_PYTHON["configurations"][0])
    for signature in ("*i32, i32", "*i32, i32, 8"):
        assert "tuning file" in cli("compile", *common, "-s", signature, status=1).stderr
    assert "--tuning" in cli("run", *common, "--grid", 1, "out=zeros:i32:1", "n=4", "B=8", status=1).stderr
    (tmp_path / "k.py").write_text(source(configs="[triton.Config({'B': 8}, pre_hook=print), triton.Config({'B': 4})]",
                                          options=""))
    assert "pre_hook" in cli("compile", *common, "-s", "*i32, i32", status=1).stderr


def test_options_that_only_python_could_give_may_hide_a_pruner():
    with pytest.raises(nereid.Error, match="host"):
        stored(nereid.parse(source(options="**host.options()")), 12)
    asks = "**({'cache_results': True} if 'cache_results' in inspect.signature(triton.autotune).parameters else host.no)"
    assert stored(nereid.parse("import inspect" + source(options=asks)), 4) == 8
