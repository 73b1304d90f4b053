"""Triton's own host API, with Nereid installed behind it. Launches are simulated."""

import collections
import enum
import importlib.util
import logging
import math
import types
from concurrent.futures import ThreadPoolExecutor

import nereid
import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture(autouse=True)
def installed(request, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))
    nereid.install(target=getattr(request, "param", "gfx942"))
    yield
    nereid.uninstall()


on_both_vendors = pytest.mark.parametrize("installed", ["sm_90a", "gfx942"], indirect=True)


@triton.jit
def scale(x, out, n, factor, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * factor, mask=i < n)


def accumulate(x, total, n, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    tl.static_assert(BLOCK >= 16, "too small")
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + i) if EVEN else tl.load(x + i, mask=i < n, other=0)))


def blocks(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


def configs(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes]


@pytest.mark.parametrize("installed", ["sm_80", "sm_90a", "gfx942", "gfx1201"], indirect=True)
@pytest.mark.parametrize("n", [1, 100, 128])
def test_a_launch_runs_in_the_simulator(n):
    x, out = torch.arange(float(n)), torch.zeros(n)
    kernel = scale[blocks](x, out, n, 2.5)
    assert torch.equal(out, x * 2.5)
    assert kernel.metadata.compiler == "nereid"
    assert nereid.summary().compiled == {f"{__name__}.scale"}


def test_the_simulator_finds_an_access_outside_a_tensor():
    with pytest.raises(nereid.Error, match=r"(?s)test_drop_in.py:\d+:\d+: error: .*'x'"):
        scale[(2,)](torch.zeros(100), torch.zeros(128), 128, 1.0)


def test_uninstall_restores_triton():
    nereid.uninstall()
    before = triton.compile, triton.compiler.compile, dict(vars(JITFunction)), dict(triton.backends.backends)
    key = triton.runtime.cache.triton_key()
    nereid.install(target="sm_80")
    assert triton.compile is not before[0] and triton.runtime.cache.triton_key() != key
    scale[(1,)](torch.ones(4), torch.ones(4), 4, 1.0)
    assert scale.device_caches[0][0]
    nereid.uninstall()
    assert before == (triton.compile, triton.compiler.compile, dict(vars(JITFunction)), triton.backends.backends)
    assert triton.runtime.cache.triton_key() == key
    assert not scale.device_caches


def test_another_target_gets_its_own_code():
    arguments = torch.ones(4), torch.ones(4), 4, 1.0
    assert "gfx942" in scale[(1,)](*arguments).asm["amdgcn"]
    nereid.install(target="sm_89")
    assert ".target sm_89" in scale[(1,)](*arguments).asm["ptx"]


@pytest.mark.parametrize("settings, message", [
    ({"target": "gfx9000"}, "gfx9000"), ({"target": 90}, "must be a name"), ({"strict": "no"}, "True or False"),
    ({"target": "sm_80", "compare": True}, "needs a GPU")])
def test_bad_settings_leave_the_installation_as_it_was(settings, message):
    with pytest.raises(nereid.Error, match=message):
        nereid.install(**settings)
    assert triton.runtime.driver.active.get_current_target().arch == "gfx942"


def test_autotune_keeps_its_hooks_and_best_config():
    calls = []
    tuned = triton.autotune(
        configs(8, 32, 64, pre_hook=lambda values: calls.append(values["BLOCK"])), key=["n"], reset_to_zero=["total"],
    )(triton.heuristics({"EVEN": lambda values: values["n"] % values["BLOCK"] == 0})(triton.jit(accumulate)))
    for n in (96, 100):
        total = torch.zeros(1)
        kernel = tuned[blocks](torch.arange(float(n)), total, n)
        assert total.item() == n * (n - 1) / 2
        assert kernel.src.constants[(4,)] == (n == 96)
    assert tuned.best_config.kwargs == {"BLOCK": 32}  # 8 fails its static assertion
    assert calls == [8, 32, 32] * 2


def test_a_subclass_of_the_autotuner_and_a_pruner_run():
    class Counting(Autotuner):
        runs = 0

        def run(self, *arguments, **keywords):
            self.runs += 1
            return super().run(*arguments, **keywords)

    function = triton.jit(accumulate)
    tuned = Counting(function, function.arg_names, configs(16, 32, 64), ["n"], None, ["total"], prune_configs_by={
        "early_config_prune": lambda all, values, **_: [c for c in all if c.kwargs["BLOCK"] * 2 >= values["n"]]})
    total = torch.full((1,), 7.0)
    tuned[blocks](torch.ones(60), total, 60)
    assert (total.item(), tuned.runs, tuned.best_config.kwargs) == (67, 1, {"BLOCK": 32})


@on_both_vendors
def test_warmup_gives_a_kernel_to_inspect_and_launch():
    kernel = scale.warmup(torch.float32, torch.float32, 100, 1.0, BLOCK=128, num_warps=2, grid=(1,))
    kernel._init_handles()
    is_amd = kernel.metadata.target.backend == "hip"
    assert kernel.asm["hsaco" if is_amd else "cubin"].startswith(b"\x7fELF")
    assert "scale" in kernel.asm["amdgcn" if is_amd else "ptx"] and "tile.load" in kernel.asm["ttir"]
    assert "llir" in kernel.asm and ("ptx" in kernel.asm) != is_amd
    assert 0 < kernel.n_regs < 64 and kernel.n_spills == 0
    assert (kernel.name, kernel.metadata.num_warps, kernel.metadata.shared) == ("scale", 2, 0)

    x, out = torch.arange(100.0), torch.zeros(100)
    kernel[(1, 1, 1)](x, out, 100, 3.0, 128)
    assert torch.equal(out, x * 3)
    kernel.run(1, 1, 1, 0, kernel.function, kernel.packed_metadata, None, None, None, x, out, 100, 4.0, None)
    assert torch.equal(out, x * 4)
    assert scale[(1,)](x, out, 100, 1.0, BLOCK=128, num_warps=2) is kernel
    with pytest.raises(nereid.Error, match="'x' of 'scale' must be a pointer to fp32 aligned to 16"):
        kernel[(1, 1, 1)](x[1:], out, 99, 3.0, 128)
    with pytest.raises(TypeError, match="takes 5 arguments, but 4"):
        kernel[(1, 1, 1)](x, out, 100, 3.0)


def test_kernels_compile_on_other_threads():
    with ThreadPoolExecutor(2) as pool, triton.AsyncCompileMode(pool):
        for size in (16, 32):
            scale.warmup(torch.float32, torch.float32, 20, 1.0, BLOCK=size, grid=(1,))
    assert len(scale.device_caches[0][0]) == 2
    x, out = torch.arange(20.0), torch.zeros(20)
    scale[blocks](x, out, 20, 2.0, BLOCK=16)
    assert torch.equal(out, 2 * x) and len(scale.device_caches[0][0]) == 2


def test_triton_compile_takes_a_signature_without_its_constants():
    source = triton.compiler.ASTSource(scale, {"x": "*fp32", "out": "*fp32", "n": "i64", "factor": "fp64"}, {"BLOCK": 32})
    x, out = torch.arange(20.0), torch.zeros(20)
    triton.compile(source)[(1, 1, 1)](x, out, 20, 2)
    assert torch.equal(out, 2 * x)


def test_launch_and_compile_hooks_are_called(monkeypatch):
    events = []
    hooks = triton.knobs.runtime
    monkeypatch.setattr(hooks, "jit_post_compile_hook", lambda **told: events.append(told["fn"].name))
    monkeypatch.setattr(hooks.launch_enter_hook, "calls", [lambda data: events.append(data.get()["name"] + " enters")])
    monkeypatch.setattr(hooks.launch_exit_hook, "calls", [lambda data: events.append("leaves")])
    scale[(1,)](torch.ones(4), torch.ones(4), 4, 1.0)
    assert events == ["scale", "scale enters", "leaves"]


@triton.jit
def product(a, b, c, SIDE: tl.constexpr, DEPTH: tl.constexpr):
    i, k = tl.arange(0, SIDE), tl.arange(0, DEPTH)
    x, y = tl.load(a + i[:, None] * DEPTH + k[None, :]), tl.load(b + k[:, None] * SIDE + i[None, :])
    tl.store(c + i[:, None] * SIDE + i[None, :], tl.dot(x, y))


@triton.jit
def reverse(x, out, order, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    tl.store(out + i, tl.gather(tl.load(x + i), tl.load(order + i), 0))


def test_a_kernel_that_does_not_fit_is_out_of_resources():
    size = 16384
    x = torch.zeros(size, dtype=torch.float64)
    with pytest.raises(OutOfResources, match="shared memory"):
        reverse[(1,)](x, x, torch.zeros(size, dtype=torch.int32), size, num_warps=16)
    assert not nereid.summary().refused


@on_both_vendors
def test_as_many_warps_as_fit_are_taken_and_more_are_out_of_resources():
    x, out = torch.arange(64.0), torch.zeros(64)
    assert scale[(1,)](x, out, 64, 2.0, num_warps=32).metadata.threads <= 1024
    assert torch.equal(out, 2 * x)
    with pytest.raises(OutOfResources, match="threads"):
        scale[(1,)](x, out, 64, 2.0, num_warps=64)


def test_faults_of_the_kernel_raise_tritons_errors():
    with pytest.raises(CompileTimeAssertionFailure, match="too small"):
        triton.jit(accumulate)[(1,)](torch.ones(8), torch.ones(1), 8, 8)
    with pytest.raises(CompilationError, match="power of 2"):
        scale[(1,)](torch.ones(8), torch.ones(8), 8, 1.0, BLOCK=24)
    with pytest.raises(KeyError, match="colour"):
        scale[(1,)](torch.ones(8), torch.ones(8), 8, 1.0, colour=3)
    assert not nereid.summary().refused


@on_both_vendors
def test_descriptors_from_the_host_and_the_device():
    @triton.jit
    def transpose(source, out, rows, columns):
        target = tl.make_tensor_descriptor(out, [columns, rows], [rows, 1], [32, 16])
        i, j = tl.program_id(0) * 16, tl.program_id(1) * 32
        target.store([j, i], source.load([i, j]).T)

    x, out = torch.randn(24, 40), torch.zeros(40, 24)
    transpose[(2, 2)](TensorDescriptor.from_tensor(x, [16, 32]), out, 24, 40)
    assert torch.equal(out, x.T)


@on_both_vendors
def test_each_descriptor_has_its_own_options():
    @triton.jit
    def copy(TEXT: tl.constexpr, first, more, out):
        tl.store(out + tl.arange(0, 8), first.load([0]))
        tl.store(out + tl.arange(8, 16), more[1].load([0]))

    def describe(padding, rounds):
        made = TensorDescriptor.from_tensor(torch.full((4,), 1 + 2**-14), [8], padding)
        made.round_f32_to_tf32 = rounds  # a field from Triton 3.7 on
        return made, [1 if rounds else 1 + 2**-14] * 4 + [math.nan if padding == "nan" else 0] * 4

    plain, padded, rounded = describe("zero", False), describe("nan", False), describe("zero", True)
    for (a, wanted_a), (b, wanted_b) in [(plain, padded), (padded, rounded), (plain, plain), (plain, padded)]:
        copy[(1,)]("it's \"tensordesc<fp32[8]>", a, (3, b), out := torch.ones(16))
        torch.testing.assert_close(out, torch.tensor(wanted_a + wanted_b), rtol=0, atol=0, equal_nan=True)
    assert not nereid.summary().refused


@getattr(triton, "aggregate", tl.core._aggregate)
class Gain:
    FACTOR: tl.constexpr

    @triton.constexpr_function
    def __init__(self, factor):
        self.FACTOR = tl.constexpr(factor)

    @triton.jit
    def apply(self, x):
        return x * self.FACTOR


def test_aggregates_as_constant_arguments():
    @triton.jit
    def amplify(x, A: tl.constexpr, B: tl.constexpr):
        tl.store(x, A.apply(tl.load(x)) + B.FACTOR)

    for a, b in [(3, 4), (4, 3), (5, 5)]:
        amplify[(1,)](x := torch.full((1,), 10.0), Gain(a), Gain(b))
        assert x.item() == 10 * a + b


Pair = collections.namedtuple("Pair", "values step")


class Mode(enum.Enum):
    PLAIN = "plain"
    NEGATED = "negated"


@triton.jit
def halve(x):
    return x / 2


def test_every_kind_of_argument():
    @triton.jit
    def mixed(pair, more, out, flag, wide, nothing, FUNCTION: tl.constexpr, TYPE: tl.constexpr, MODE: tl.constexpr,
              TEXT: tl.constexpr, SIZES: tl.constexpr, FLOOR: tl.constexpr):
        i = tl.arange(0, SIZES[0])
        x = FUNCTION(tl.load(pair.values + i * pair.step)).to(TYPE) + tl.load(more[0] + i * more[1][0]) * more[1][1]
        if MODE == Mode.NEGATED and TEXT == "it's \\ \n é" and nothing is None:
            x = -x
        tl.store(out + i, tl.maximum(tl.where(flag, x + (wide >> 62), 0), FLOOR))

    x, out = torch.arange(16.0), torch.zeros(8)
    mixed[(1,)](Pair(x, 2), (x, (1, 0.5)), out, True, 3 << 62, None, halve, tl.float16, Mode.NEGATED, "it's \\ \n é",
                (8, 1), -math.inf)
    assert torch.equal(out, 3 - (x[::2] / 2 + x[:8] * 0.5))
    assert not nereid.summary().refused


def test_reinterpreted_and_boolean_tensors():
    @triton.jit
    def choose(bits, keep, out):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.where(tl.load(keep + i), tl.load(bits + i), -1))

    x, keep, out = torch.tensor([1.0, 2, 3, 4]), torch.tensor([True, False, True, False]), torch.zeros(4)
    choose[(1,)](triton.reinterpret(x.view(torch.int32), tl.float32), keep, out)
    assert out.tolist() == [1, -1, 3, -1]


def test_addresses_that_a_kernel_loads_reach_other_tensors():
    @triton.jit
    def fill(table):
        tl.store(tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)), tl.program_id(0) + 1.0)

    parts = [torch.zeros(1) for _ in range(3)]
    fill[(3,)](torch.tensor([part.data_ptr() for part in parts]))
    assert [part.item() for part in parts] == [1, 2, 3]


def test_rewritten_source_is_what_runs():
    function = triton.jit(scale.fn)
    function._unsafe_update_src(function.src.replace("* factor", "+ factor"))
    out = torch.zeros(4)
    function[(1,)](torch.ones(4), out, 4, 5.0)
    assert out.tolist() == [6] * 4


def test_source_that_is_generated_and_then_deleted(tmp_path):
    path = tmp_path / "made.py"
    path.write_text("import triton\nimport triton.language as tl\n@triton.jit\ndef made(x):\n    tl.store(x, 42)\n")
    spec = importlib.util.spec_from_file_location("made", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.unlink()
    module.made[(1,)](out := torch.zeros(1))
    assert out.item() == 42


def test_a_value_that_changes_later_is_followed():
    settings = types.SimpleNamespace(gain=tl.constexpr(2))

    @triton.jit
    def write(out):
        tl.store(out, settings.gain)

    out = torch.zeros(1)
    for gain in (2, 5, 2):
        settings.gain = tl.constexpr(gain)
        write[(1,)](out)
        assert out.item() == gain


def test_passed_functions_that_read_other_objects_get_their_own_code():
    def reading(settings):
        @triton.jit
        def read():
            return settings.gain
        return read

    @triton.jit
    def write(out, F: tl.constexpr):
        tl.store(out, F())

    def result(function):
        write[(1,)](out := torch.zeros(1), function)
        return out.item()

    a, b, c = (types.SimpleNamespace(gain=tl.constexpr(gain)) for gain in (2, 7, 7))
    functions = [reading(each) for each in (a, b, c)]
    assert [*map(result, functions)] == [2, 7, 7]
    c.gain = tl.constexpr(9)
    assert [*map(result, functions)] == [2, 7, 9]


@pytest.mark.parametrize("installed", ["sm_80"], indirect=True)
def test_the_default_precision_is_followed(monkeypatch):
    a, b, c = torch.full((16, 16), 1 + 2**-14), torch.eye(16), torch.zeros(16, 16)
    product[(1,)](a, b, c, 16, 16)
    assert c[0, 0] == 1
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    product[(1,)](a, b, c, 16, 16)
    assert torch.equal(c, a)


def checked(x):
    tl.device_assert(tl.load(x) > 0, "must be positive")
    tl.store(x, 9)


@on_both_vendors
@pytest.mark.parametrize("way", ["keyword", "decorator", "knob"])
def test_assertions_are_checked_only_for_debug(way, monkeypatch):
    x = torch.zeros(1)
    triton.jit(checked)[(1,)](x)
    assert x.item() == 9
    monkeypatch.setattr(triton.knobs.runtime, "debug", way == "knob")
    with pytest.raises(nereid.Error, match=r"test_drop_in.py:\d+:\d+: error: assertion failed.*must be positive"):
        triton.jit(checked, debug=way == "decorator")[(1,)](x.zero_(), **({"debug": True} if way == "keyword" else {}))
    assert x.item() == 0


@pytest.mark.parametrize("installed", ["sm_90a"], indirect=True)
def test_what_needs_triton_is_an_error_in_the_simulator(caplog):
    with pytest.raises(nereid.Error, match=r"(?s)'ptx_options' steers.*scale' needs Triton's code"):
        scale[(1,)](torch.ones(4), torch.ones(4), 4, 1.0, ptx_options="-O1")
    with caplog.at_level(logging.WARNING):
        nereid.uninstall()
    assert not caplog.records
