"""`torch.compile` with Nereid installed. Launches are simulated, and eager PyTorch is the reference."""

import json
import textwrap
import types
from unittest import mock

import nereid
import pytest
import torch
import torch._inductor.codecache
import triton
import triton.language as tl
from support import python
from torch._dynamo.utils import counters

pytestmark = pytest.mark.xdist_group("inductor")  # its first use in a process takes seconds


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    nereid.install(target="gfx942", strict=True)
    with torch._inductor.config.patch({"compile_threads": 1, "max_autotune_gemm_backends": "ATEN,TRITON",
                                       "test_configs.max_mm_configs": 2}):
        torch.manual_seed(0)
        counters.clear()
        yield
    nereid.uninstall()


def block(x, weight, gain):
    return (torch.nn.functional.rms_norm(x @ weight, gain.shape, gain).tanh() * 3).softmax(-1)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead", "max-autotune"])
def test_forwards_and_backwards(mode):
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((33, 24), (24, 40), (40,))]
    seed = torch.randn(33, 40)
    got, want = torch.compile(block, mode=mode, fullgraph=True)(*inputs), block(*inputs)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(torch.autograd.grad(got, inputs, seed), torch.autograd.grad(want, inputs, seed),
                               atol=1e-4, rtol=1e-4)
    assert len(nereid.summary().compiled) >= 2


def test_a_product_from_inductors_template_with_its_epilogue():
    a, b = torch.randn(48, 40).half(), torch.randn(40, 32).half()
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    got = torch.compile(lambda a, b: (a @ b).relu(), options=options)(a, b)
    torch.testing.assert_close(got, (a.float() @ b.float()).relu().half())
    assert any("tem_fused" in name for name in nereid.summary().compiled)


def test_dynamic_sizes_share_one_graph():
    function = torch.compile(lambda x: x.cumsum(1) - x.amax(1, keepdim=True), dynamic=True)
    for shape in ((5, 70), (16, 96), (3, 129)):
        x = torch.randn(shape)
        torch.testing.assert_close(function(x), x.cumsum(1) - x.amax(1, keepdim=True))
    assert counters["stats"]["unique_graphs"] == 1


@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64}, num_warps=2)], key=[])
@triton.jit
def square(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, mask=i < n)
    tl.store(out + i, value * value, mask=i < n)


def test_a_users_kernel_in_a_full_graph():
    def function(x):
        out = torch.empty_like(x)
        square[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x + 1, out, len(x))
        return out.sqrt()

    x = torch.randn(100)
    torch.testing.assert_close(torch.compile(function, fullgraph=True)(x), (x + 1).abs())
    assert any(name.endswith(".square") for name in nereid.summary().compiled)


def test_an_index_out_of_range_fails_its_assertion():
    lookup = torch.compile(lambda table, i: table[i] + 1)
    assert lookup(torch.arange(8.0), torch.tensor([7, -8])).tolist() == [8, 1]
    with pytest.raises(nereid.Error, match=r"assertion failed .* element \(1\): index out of bounds"):
        lookup(torch.arange(8.0), torch.tensor([7, 8]))


def test_the_cpp_wrapper_needs_tritons_code():
    with pytest.raises(Exception, match="C.. wrapper launches the binary by Triton's conventions"):
        torch.compile(torch.sin, options={"triton.store_cubin": True})(torch.ones(9))


def system_key():
    """Part of every stored graph's key. PyTorch keeps it, and leaves Triton out of it where there is no GPU."""
    card = types.SimpleNamespace(name="card", gcnArchName="card")
    with mock.patch.multiple(torch.cuda, current_device=int, get_device_properties=lambda _: card):
        return torch._inductor.codecache.CacheBase.get_system()["hash"]


def test_stored_graphs_are_kept_apart_by_compiler_and_chip():
    keys = []
    for target in ("sm_80", "gfx942", "sm_80"):
        nereid.install(target=target)
        keys.append(system_key())
        torch.testing.assert_close(torch.compile(lambda x: x.exp() + 1)(torch.zeros(9)), torch.full((9,), 2.0))
        assert nereid.summary().compiled
    assert (counters["inductor"]["fxgraph_cache_miss"], counters["inductor"]["fxgraph_cache_hit"]) == (2, 1)
    nereid.uninstall()
    assert system_key() not in keys


def test_compile_workers_compile_with_nereid(tmp_path):
    (tmp_path / "app.py").write_text(textwrap.dedent("""
        import json, torch, nereid
        from torch._dynamo.utils import counters
        from torch._inductor.async_compile import AsyncCompile

        nereid.install(target="sm_89", strict=True)
        AsyncCompile.use_process_pool()
        AsyncCompile.wait_pool_ready()
        result = torch.compile(lambda x: (x * 2).sum(0))(torch.arange(12.0).view(4, 3))
        print(json.dumps([result.tolist(), len(nereid.summary().compiled), counters["inductor"]["async_compile_cache_miss"]]))
    """))
    done = python(tmp_path / "app.py", env={"TORCHINDUCTOR_COMPILE_THREADS": "2"})
    sums, compiled, sent_to_workers = json.loads(done.stdout)
    assert sums == [36, 44, 52] and compiled == 1 and sent_to_workers >= 1
