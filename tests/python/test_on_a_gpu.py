"""What only a real driver can confirm."""

import gc

import nereid
import pytest
from support import DATA, ROOT, SAMPLES, python

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def zeros(count):
    return torch.zeros(count, dtype=torch.int32, device="cuda")


def test_a_cooperative_grid_meets_or_is_refused():
    meet = nereid.load(DATA / "demanding.py").meet
    meet[(64,)](zeros(1), out := zeros(64), launch_cooperative_grid=True)
    assert (out == 64).all()
    with pytest.raises(nereid.Error, match="must fit the device at once"):
        meet[(10**6,)](zeros(1), zeros(10**6), launch_cooperative_grid=True)


def test_a_graph_outlives_its_module():
    module, out, graph = nereid.load(SAMPLES), zeros(1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module.put[(1,)](out, 5)
    del module
    gc.collect()
    graph.replay()
    assert out.item() == 5


def test_an_assertion_that_fails_in_a_replay_is_reported():
    checked, out, n = nereid.load(DATA / "demanding.py").checked, zeros(1), zeros(1) + 11
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        checked[(1,)](out, n)
    graph.replay()
    with pytest.raises(nereid.Error, match="n is too large"):
        nereid.check_replays()
    assert out.item() == 0


def test_graphs_that_replay_side_by_side_each_run_every_program():
    triangle, programs = nereid.load(DATA / "demanding.py").triangle, 4000
    a, b = (torch.ones(shape, dtype=torch.float16, device="cuda") for shape in ((64, 512), (512, 64)))
    outs = torch.zeros(3, programs, 4096, device="cuda")
    graphs = [torch.cuda.CUDAGraph() for _ in outs]
    for graph, out in zip(graphs, outs, strict=True):
        with torch.cuda.graph(graph):
            triangle[(programs,)](a, b, out, 512)
    want = 64 * (torch.arange(programs, device="cuda") % 8 + 1)[:, None]
    for _ in range(3):
        outs.zero_()
        torch.cuda.synchronize()
        for graph in graphs:
            with torch.cuda.stream(torch.cuda.Stream()):
                graph.replay()
        torch.cuda.synchronize()
        assert (outs == want).all()


@pytest.mark.skipif(torch.version.hip is not None, reason="needs CUDA")
@pytest.mark.parametrize("is_captured", [False, True])
def test_a_dependent_launch_sees_what_the_last_one_wrote(is_captured):
    shift, size, steps = nereid.load(DATA / "demanding.py").shift_rows, 512, 20
    start = torch.randint(100, (size, 64), device="cuda").half()
    permutation = torch.eye(size, device="cuda").half().roll(65, 0)
    buffers = [start.clone(), torch.zeros_like(start)]

    def chain():
        for step in range(steps):
            shift[(size // 64,)](buffers[step % 2], permutation, buffers[1 - step % 2], size, 20000,
                                 launch_pdl=True)

    if is_captured:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            chain()
        graph.replay()
    else:
        chain()
    assert torch.equal(buffers[0], start.roll(65 * steps, 0) + steps)


def test_pinned_arguments_alone_run_on_the_gpu():
    events, out = [], torch.zeros(1, dtype=torch.int32).pin_memory()
    torch.cuda.init()
    module = nereid.load(SAMPLES, on_compile=events.append)
    module.put.prepare("*i32:16, i32")
    module.put[(1,)](out, 5)
    torch.cuda.synchronize()
    assert (out.item(), len(events)) == (5, 1)


def test_a_launch_waits_for_the_stream_of_each_array():
    class Interface:
        def __init__(self, tensor, stream):
            self.__cuda_array_interface__ = tensor.__cuda_array_interface__ | {"stream": stream.cuda_stream}

    copy, x, out = nereid.load(SAMPLES).copy[(1,)], zeros(8), zeros(8)
    copy(x, out, 8)
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        x += 3
    copy(Interface(x, side), out, 8)
    assert (out == 3).all()


@pytest.mark.skipif(torch.version.hip is not None, reason="needs CUDA")
def test_a_kernel_outlives_a_reset():
    done = python("-c", f"""
import ctypes, nereid
chatty = nereid.load({str(SAMPLES)!r}).chatty[(1,)]
for n in (3, 5, 7):
    chatty(n)
    assert ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxReset_v2(0) == 0
""", env={"NEREID_CUDA_LIBRARY": "libcuda.so.1"})
    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["3", "5", "7"]


@pytest.mark.parametrize("is_captured", [False, True])
def test_what_follows_a_merged_launch_waits_for_both_its_kernels(is_captured):
    """The plain kernel has no program to run here, and starts while merged blocks are still in their long loops."""
    tallies, programs, depth = nereid.load(ROOT / "tests/conformance/merge_kernels.py").tallies, 2400, 16384
    a, b = (torch.ones(rows, depth, dtype=torch.float16, device="cuda") for rows in (programs * 16, 32))
    c, factors = torch.zeros(24, 32, device="cuda"), torch.ones(programs, device="cuda")
    marks, visits, seen = zeros(programs), zeros(1), zeros(1)

    def step():
        tallies[(programs,)](a, b, c, factors, marks, visits, depth, programs, 16, 32, 32)
        seen.copy_(visits)

    step()
    if is_captured:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
    for count in range(2, 6):
        graph.replay() if is_captured else step()
        assert seen.item() == count * programs


def test_a_serving_step_replays_as_its_lengths_change():
    causal, torch_ints = nereid.load(ROOT / "examples/attention/causal.py"), {"dtype": torch.int32, "device": "cuda"}
    q, k, v = (torch.randn(shape, dtype=torch.float16, device="cuda") for shape in [(1, 4, 300, 64), *[(768, 4, 16, 64)] * 2])
    table, lengths, starts = torch.randperm(768, **torch_ints).view(3, 256), zeros(3), zeros(4)
    nereid.attention.serve(q, k, v, table, lengths, starts, causal)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = nereid.attention.serve(q, k, v, table, lengths, starts, causal)
    for edges, totals in [([0, 1, 2, 3], [4096, 1, 700]), ([0, 290, 290, 300], [290, 0, 3000]), ([0, 7, 140, 141], [900, 133, 17])]:
        starts.copy_(torch.tensor(edges))
        lengths.copy_(torch.tensor(totals))
        graph.replay()
        for pages, first, end, length in zip(table, edges, edges[1:], totals):
            keys, values = (x[pages].transpose(0, 1).flatten(1, 2)[:, :length].double() for x in (k, v))
            hidden = torch.ones(end - first, length, dtype=torch.bool, device="cuda").triu(length - (end - first) + 1)
            weights = (q[0, :, first:end].double() @ keys.mT / 8).masked_fill(hidden, -torch.inf).softmax(2)
            torch.testing.assert_close(out[0, :, first:end].double(), weights @ values, atol=5e-3, rtol=0)
