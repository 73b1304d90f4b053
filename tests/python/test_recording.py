"""From a simulated run to a bundle, whose launches are simulated too."""

import json
import os
import re
from unittest import mock

import nereid
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from support import cli, python, stand_in
from triton.runtime.autotuner import Autotuner
from triton.tools.tensor_descriptor import TensorDescriptor

SIZE = 300


@triton.jit
def twice(x):
    return 2 * x


@triton.jit
def total(x, out, n, stride, BLOCK: tl.constexpr = 64, EVEN: tl.constexpr = False, F: tl.constexpr = twice):
    """Wrong if BLOCK is less than n, or if EVEN holds and it is not n."""
    i = tl.arange(0, BLOCK)
    tl.store(out, tl.sum(F(tl.load(x + i * stride) if EVEN else tl.load(x + i * stride, i < n, 0))))


def configs(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes]


def wide_enough(candidates, arguments, **_):
    return [each for each in candidates if each.kwargs["BLOCK"] >= arguments["n"]]


def launch_as_built(kernel, n, **constants):
    kernel[(1,)](torch.arange(float(n)), torch.zeros(1), n, 1, **constants)


def launch(kernel, n, **constants):
    """As if its tuner were a decorator in this module."""
    with mock.patch.dict(globals(), {kernel.base_fn.__name__: kernel} if isinstance(kernel, Autotuner) else {}):
        launch_as_built(kernel, n, **constants)


class Run:
    def __init__(self, folder):
        self.folder, self.record, self.bundle = folder, folder / "run.json", folder / "run.bundle"

    def __enter__(self):
        nereid.install(target="gfx942", record=self.record)

    def __exit__(self, *_):
        nereid.uninstall()

    def kernels(self):
        return {each["name"]: each for each in json.loads(self.record.read_text())["kernels"]}

    def build(self, *words, target="gfx1201", **options):
        """Gives the notes."""
        return cli("compile", "--from", self.record, "-t", target, "--emit", "bundle", "--with-ir",
                   "-o", self.bundle, *words, **options).stderr

    def launch(self, n, *words, stride=1, name="total", status=0):
        return cli("run", self.bundle, "-n", name, "--grid", 1, f"x=arange:fp32:{SIZE}", "out=zeros:fp32:1", f"n={n}",
                   f"stride={stride}", "--save", "out=out.npy", *words, cwd=self.folder, status=status).stderr

    def serves(self, n, *words, stride=1, factor=2, **options):
        """Gives the signature that ran."""
        said = self.launch(n, *words, stride=stride, **options)
        assert np.load(self.folder / "out.npy") == factor * np.arange(SIZE)[::stride][:n].sum()
        return re.search('took "(.*)"', said)[1]

    def refuses(self, n, *words, why="no variant of kernel"):
        assert why in self.launch(n, *words, status=1)


@pytest.fixture
def run(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))
    return Run(tmp_path)


@pytest.mark.parametrize("recorded, exact", [(32, "i32:16"), (1, "1")])
def test_accidents_of_the_sizes_get_a_general_variant(run, recorded, exact):
    with run:
        launch(total, recorded)
    assert run.build() == ""
    assert run.serves(recorded) == f"*fp32:16, *fp32:16, {exact}, 1, 64, False, twice"
    assert run.serves(33, stride=3) == "*fp32, *fp32, i32, i32, 64, False, twice"
    assert run.serves(33).startswith("*fp32:16, *fp32:16, i32, 1," if recorded > 1 else "*fp32, *fp32, i32, i32,")


def test_a_count_of_elements_may_outgrow_32_bits(run):
    with run:
        launch(total, 40)
    run.build()
    assert '"*fp32, *fp32, i64, i32, 64' in run.launch(2**31 + 5)
    assert np.load(run.folder / "out.npy") == 2 * np.arange(64).sum()


def test_what_the_host_gave_is_never_hidden(run):
    """Even where it equals the default."""
    with run:
        launch(total, 50, BLOCK=triton.next_power_of_2(50))
    run.build("--header", run.folder / "k.h")
    header = (run.folder / "k.h").read_text()
    assert "arg_BLOCK" in header and "arg_EVEN" not in header
    run.serves(40, "BLOCK=64")
    run.refuses(100, "BLOCK=128", why="'BLOCK' must be 64")
    run.refuses(100, why="needs a value for 'BLOCK'")


def test_heuristics_hold_their_variants_to_the_sizes_that_give_them(run):
    kernel = triton.heuristics({"BLOCK": lambda a: triton.next_power_of_2(a["n"]),
                                "EVEN": lambda a: a["n"] == a["BLOCK"]})(total)
    with run:
        for n in (1, 32, 100):
            launch(kernel, n)
    assert run.build() == ""
    for n, constants in [(1, "1, True"), (17, "32, False"), (32, "32, True"), (65, "128, False"), (128, "128, True")]:
        assert run.serves(n, stride=2).endswith(f"{constants}, twice")
    for n in (2, 16, 33, 64, 129):
        run.refuses(n)


@pytest.mark.parametrize("rule", [
    lambda a: triton.next_power_of_2(a["x"].numel()),
    lambda a: triton.next_power_of_2(len(a["x"])),
    lambda a: 2 ** int(np.ceil(np.log2(a["n"]))),
    lambda a: 64 if a["n"] <= 64 else a["x"].shape[0],
])
def test_a_heuristic_that_needs_more_than_integers_is_not_guessed(run, rule):
    with run:
        launch(triton.heuristics({"BLOCK": rule})(total), 50)
    assert "its launcher takes BLOCK" in run.build()
    run.refuses(100, why="needs a value for 'BLOCK'")
    run.serves(40, "BLOCK=64")


@triton.jit
def mark(out, n, factor, flag, pair, huge: tl.uint64, HOLDS: tl.constexpr):
    tl.store(out, HOLDS)


def careful(arguments):
    try:
        return arguments["out"].shape[0] == 1
    except Exception:
        return True


RULES = {
    "float": lambda a: a["factor"] == 1.0,
    "bool": lambda a: a["flag"],
    "identity": lambda a: a["flag"] is True,
    "address": lambda a: a["out"].data_ptr() % 16 == 0,
    "layout": lambda a: a["out"].is_contiguous(),
    "stride": lambda a: a["out"].stride(0) == 1,
    "element": lambda a: a["pair"][0] == 1,
    "tuple": lambda a: a["pair"] == (1, 32),
    "unsigned": lambda a: a["huge"] < 10,
    "caught": careful,
    "text": lambda a: len(str(a["n"])) == 2,
    "member": lambda a: a["n"] in {20, 40},
    "table": lambda a: {20: True}.get(a["n"], False),
    "ratio": lambda a: a["n"] / 8 < 3,
    "bits": lambda a: a["n"] & 4 != 0,
    "length": lambda a: a["n"].bit_length() == 5,
    "truth": lambda a: not a["n"] % 10,
}


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_hidden_heuristic_is_always_pythons(run, rule):
    with run:
        triton.heuristics({"HOLDS": rule})(mark)[(1,)](torch.zeros(1), 20, 1.0, True, (1, 32), 5)
    is_shown = "its launcher takes HOLDS" in run.build()
    for n in [20] if is_shown else [20, 40, 131]:
        said = cli("run", run.bundle, "-n", "mark", "--grid", 1, "out=ones:fp32:2", f"n={n}", "factor=2.0", "flag=False",
                   "pair=(2, 3)", "huge=50", "--save", "out=out.npy", cwd=run.folder, status=int(is_shown)).stderr
        if is_shown:
            assert "needs a value for 'HOLDS'" in said
        else:  # it may have read nothing but `n`
            assert np.load(run.folder / "out.npy")[0] == rule({"n": n})


def test_tuning_choices_are_recorded_without_their_trials(run):
    kernel = triton.autotune(configs(16, 64, 256), ["n"], prune_configs_by={"early_config_prune": wide_enough})(total)
    with run:
        launch(kernel, 10)
        launch(kernel, 50)
    variants = run.kernels()["total"]["variants"]
    assert [(v["signature"].split(", ")[4], v["tuned"], v["launches"]) for v in variants] == [
        (str(block), ["BLOCK"], [{"sizes": {"n": n, "stride": 1}, "grid": [1, 1, 1]}]) for n, block in [(10, 16), (50, 64)]]
    assert run.build() == ""
    assert [run.serves(n).split(", ")[4] for n in (3, 16, 17, 64)] == ["16", "16", "64", "64"]
    run.refuses(65)


def test_a_value_that_one_configuration_leaves_to_the_host_is_not_hidden(run):
    with run:
        launch(triton.autotune([triton.Config({}), *configs(256)], ["n"])(total), 20, BLOCK=32)
    run.build()
    run.refuses(100, why="needs a value for 'BLOCK'")


@pytest.mark.parametrize("size, words", [(lambda a: a["n"], []), (lambda a: a["x"].numel(), ["BLOCK=64"])])
def test_a_default_that_tuning_chose_is_held_to_the_pruner(run, size, words):
    def prune(candidates, arguments, **_):
        return candidates[:1] if size(arguments) <= 64 else candidates[1:]

    with run:
        launch(triton.autotune([triton.Config({}), *configs(256)], ["n"], {"early_config_prune": prune})(total), 20)
    run.build()
    run.serves(64, *words)
    run.refuses(100, why="total")


def test_a_heuristic_for_an_option_hides_no_other(run):
    with run:
        launch(triton.heuristics({"num_warps": lambda a: a["x"].numel() // 10,
                                  "BLOCK": lambda a: triton.next_power_of_2(a["n"])})(total), 20)
    assert run.build() == "" and "with 2 warps" in cli("bundle", run.bundle).stdout
    run.serves(30)
    run.refuses(33)


class Choosy(Autotuner):
    def prune_configs(self, keywords):
        return wide_enough(self.configs, self.nargs)


@pytest.mark.parametrize("tune, note", [
    (triton.autotune(configs(16, 64), ["n"], prune_configs_by={
        "early_config_prune": lambda all, a, **_: wide_enough(all, {"n": a["x"].numel()})}), "the pruner needs more"),
    (lambda f: Choosy(f, f.arg_names, configs(16, 64), ["n"], None, None), "Choosy chooses them"),
    (triton.autotune(configs(64, pre_hook=lambda a: a["out"].zero_()), ["n"]), "pre_hook"),
])
def test_tuning_that_needs_python_is_left_to_the_caller(run, tune, note):
    with run:
        launch(tune(total), 50)
    assert note in run.build()
    run.refuses(100, why="needs a value for 'BLOCK'")
    run.serves(40, "BLOCK=64", "EVEN=False", "F=twice")


def tuner_for(block):
    return triton.autotune(configs(block, 2 * block), ["n"])(total)


def pruner_that_sets(_):
    def prune(candidates, arguments, **_):
        candidates[0].kwargs["BLOCK"] = triton.next_power_of_2(arguments["n"])
        return candidates[:1]
    return triton.autotune(configs(8, 16), ["n"], {"early_config_prune": prune})(total)


def retuned(block):
    kernel = tuner_for(8)
    kernel.configs = configs(block)
    return kernel


def with_default(block):
    @triton.jit
    def total(x, out, n, stride, BLOCK: tl.constexpr = block, EVEN: tl.constexpr = False, F: tl.constexpr = twice):
        tl.store(out, tl.sum(F(tl.load(x + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < n, 0))))
    return total


@pytest.mark.parametrize("make, start", [
    (tuner_for, launch_as_built), (retuned, launch), (pruner_that_sets, launch), (with_default, launch),
    (lambda block: triton.heuristics({"BLOCK": lambda _: block})(total), launch),
    (lambda block: triton.heuristics({"BLOCK": lambda _, held=block: held})(total), launch),
], ids=["tuner", "changed", "pruner", "default", "closure", "bound"])
def test_what_the_host_computed_for_one_size_is_not_hidden(run, make, start):
    with run:
        for n in (10, 50):
            start(make(triton.next_power_of_2(n)), n)
    run.build()
    name = list(run.kernels())[-1]
    assert "needs a value for 'BLOCK'" in run.launch(100, name=name, status=1)
    run.serves(40, "BLOCK=64", "EVEN=False", "F=twice", name=name)


SCRIPT = """
import torch, triton, triton.language as tl
@triton.jit
def first(out, BLOCK: tl.constexpr):
    tl.store(out, BLOCK)
@triton.jit
def second(out, BLOCK: tl.constexpr):
    tl.store(out, BLOCK)
once = triton.autotune([triton.Config({"BLOCK": 8})], [])(first)
for n in (16, 32):
    once[(1,)](torch.zeros(1))
    each = triton.autotune([triton.Config({"BLOCK": n})], [])(second)
    each[(1,)](torch.zeros(1))
"""


def test_a_tuner_at_the_top_level_is_general_unless_it_is_in_a_loop(run):
    (run.folder / "app.py").write_text(SCRIPT)
    python("-m", "nereid.run", "--target", "gfx942", "--record", run.record, "app.py", cwd=run.folder)
    assert {name: [v.get("tuned") for v in kernel["variants"]] for name, kernel in run.kernels().items()} == {
        "first": [["BLOCK"]], "second": [None, None]}


def built_around(block):
    block = tl.constexpr(block)

    @triton.jit
    def total(x, out, n, stride):
        tl.store(out, tl.sum(2 * tl.load(x + tl.arange(0, block), tl.arange(0, block) < n, 0)))
    return total


def test_a_kernel_built_around_a_size_keeps_to_it_and_later_runs_add_others(run):
    for n in (10, 50):
        with run:
            launch(built_around(triton.next_power_of_2(n)), n)
    assert "may have computed 'block' from a size" in run.build()
    run.serves(10)
    run.serves(50, name="total_2")
    run.refuses(50, why="its constants are for other sizes")


def test_a_launch_within_a_heuristic_is_the_hosts_own(run):
    @triton.jit
    def outer(out, BLOCK: tl.constexpr):
        tl.store(out, BLOCK)

    with run:
        triton.heuristics({"BLOCK": lambda _: launch(total, 20, BLOCK=32) or 32})(outer)[(1,)](torch.zeros(1))
    assert "heuristics" not in run.kernels()["total"]["variants"][0]


def test_a_choice_that_does_not_fit_a_target_gives_way_to_the_nearest(run):
    @triton.autotune(configs(128, 16, 64), [])
    @triton.jit
    def limited(x, out, n, stride, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK <= 64 or tl.target_info.is_hip())
        tl.store(out, tl.sum(2 * tl.load(x + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < n, 0)))

    with run:
        launch(limited, 10)
    assert "on sm_80 it takes BLOCK=64, because the recorded BLOCK=128" in run.build("--ptx-only", target="sm_80")
    assert run.serves(10, name="limited").endswith("64")


def test_a_choice_timed_on_the_target_wins(run):
    for block in (64, 128):
        with run:
            kernel = triton.autotune(configs(64, 128), ["n"])(total)
            kernel.cache[10, "torch.float32", "torch.float32"] = kernel.configs[block // 128]
            launch(kernel, 10)
    run.build()
    assert ", 128," in run.serves(10)  # the later
    run.record.write_text(run.record.read_text().replace('"simulated": true', '"simulated": false', 1))
    run.build()
    assert ", 64," in run.serves(10)


def scaling(factor):
    factor = tl.constexpr(factor)

    @triton.jit
    def scale(x):
        return factor * x
    return scale


def test_functions_of_one_name_never_share_a_launcher(run):
    with run:
        for function in (twice, scaling(3), scaling(5)):
            launch(total, 10, F=function)
    assert "total_2: another kernel" in run.build()
    run.serves(10, "F=twice")
    run.serves(10, "F=scale", factor=3)
    run.serves(10, "F=scale", factor=5, name="total_2")


FACTOR = tl.constexpr(3)


@triton.jit
def scaled(x, out, n, stride):
    total(x, out, n, stride)
    tl.store(out, tl.load(out) * FACTOR)


def test_a_later_run_adds_to_the_record_and_replaces_what_has_changed(run, monkeypatch, caplog):
    with run:
        launch(total, 10)
        launch(scaled, 10)
    monkeypatch.setitem(globals(), "FACTOR", tl.constexpr(5))
    with run:
        launch(scaled, 10)
        monkeypatch.setitem(globals(), "FACTOR", tl.constexpr(7))
        launch(scaled, 10)
    assert list(run.kernels()) == ["total", "scaled", "scaled_2"] and "'scaled' has changed" in caplog.text
    run.build("-n", "scaled", "-n", "scaled_2")
    run.serves(10, name="scaled", factor=10)
    run.serves(10, name="scaled_2", factor=14)
    run.refuses(10, why="no kernel")


def test_a_renamed_kernel_is_replaced_too(run, monkeypatch):
    with run:
        launch(scaled, 10)
    run.record.write_text(run.record.read_text().replace('"name": "scaled"', '"name": "mine"'), "utf-8-sig", newline="\r\n")
    monkeypatch.setitem(globals(), "FACTOR", tl.constexpr(5))
    with run:
        launch(scaled, 10)
    assert list(run.kernels()) == ["mine"] and run.build() == ""
    run.serves(10, name="mine", factor=10)


def test_a_descriptors_padding_is_recorded(run):
    @triton.jit
    def copy(source, out):
        tl.store(out + tl.arange(0, 8), source.load([0]))

    with run:
        for padding in ("zero", "nan"):
            copy[(1,)](TensorDescriptor.from_tensor(torch.ones(4), [8], padding), torch.zeros(8))
    assert run.build() == ""
    assert ["'nan'" in each["signature"] for each in run.kernels()["copy"]["variants"]] == [False, True]


def test_the_environment_is_that_of_the_run(run, monkeypatch):
    monkeypatch.setenv("WIDEST", "128")
    monkeypatch.setenv("UNRELATED", "secret")
    with run:
        launch(triton.heuristics({"BLOCK": lambda _: int(os.environ.get("WIDEST", "16"))})(total), 100)
    assert run.kernels()["total"]["environment"] == {"WIDEST": "128"}
    assert run.build(env={"WIDEST": "32"}) == ""
    run.serves(90)


def test_a_compiled_graph_runs_only_at_its_recorded_sizes(run, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(run.folder / "inductor"))
    monkeypatch.setattr("torch._inductor.config.compile_threads", 1)
    with run:
        compiled = torch.compile(lambda x: (x * 3).sum(1), dynamic=False)
        compiled(torch.ones(6, 20))
    [(name, kernel)] = run.kernels().items()
    assert "only at the recorded sizes" in run.build()
    [(xnumel, rows), (rnumel, columns)] = kernel["variants"][0]["launches"][0]["sizes"].items()

    def at(count, status=0):
        return cli("run", run.bundle, "-n", name, "--grid", f"cdiv({count}, XBLOCK)", "in_ptr0=arange:fp32:6x20",
                   "out_ptr0=zeros:fp32:6", f"{xnumel}={count}", f"{rnumel}={columns}", "--save", "out_ptr0=out.npy",
                   cwd=run.folder, status=status).stderr
    at(rows)
    assert (np.load(run.folder / "out.npy") == 3 * np.arange(120).reshape(6, 20).sum(1)).all()
    assert "its constants are for other sizes" in at(5, status=1)


def test_many_sizes_keep_the_record_small(run):
    with run:
        for n in range(33, 64, 2):
            launch(total, n)
    assert [len(v["launches"]) for v in run.kernels()["total"]["variants"]] == [1]


def test_the_bundle_is_the_same_from_any_folder_and_loads_on_both_vendors(run, tmp_path_factory):
    with run:
        launch(total, 10)
    assert "/" not in run.record.read_text()
    other = Run(tmp_path_factory.mktemp("elsewhere"))
    other.record.write_bytes(run.record.read_bytes())
    for each in (run, other):
        each.build("--ptx-only", target="sm_90a,gfx942")
    assert run.bundle.read_bytes() == other.bundle.read_bytes()
    for chip in ("sm_90", "gfx942"):
        cli("run", run.bundle, "-n", "total", "--grid", 1, "x=ones:fp32:9", "out=ones:fp32:1", "n=9", "stride=1",
            env=stand_in(chip, run.folder / chip))
        assert " 16:4=9 " in (run.folder / chip).read_text()
