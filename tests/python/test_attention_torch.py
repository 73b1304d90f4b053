"""Attention under autograd and `torch.compile`, on a GPU if there is one. It needs PyTorch."""

import gc

import pytest
from support import ROOT

import nereid
from nereid.attention import Packing, forward

torch = pytest.importorskip("torch")
DEVICE, TARGET = ("cuda", None) if torch.cuda.is_available() else ("cpu", "sm_90a")
COMPILER = "inductor" if DEVICE == "cuda" else "aot_eager"


def load(name):
    return nereid.load(ROOT / f"examples/attention/{name}.py")


def operands(length, size=32):
    torch.manual_seed(0)
    return [torch.randn(1, 2, length, size, dtype=torch.float16, device=DEVICE, requires_grad=True) for _ in range(3)]


def scores(q, k):
    return q.double() @ k.double().mT / q.shape[3] ** 0.5


def distances(q):
    at = torch.arange(q.shape[2], device=DEVICE)
    return at[:, None] - at


def assert_same_gradients(got, expected, inputs):
    weights = torch.randn_like(expected)
    pairs = [(got, expected), *zip(*(torch.autograd.grad((x * weights).sum(), inputs) for x in (got, expected)))]
    for mine, wanted in pairs:
        torch.testing.assert_close(mine.double(), wanted.double(), atol=0.01, rtol=0.01)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_gradients_with_extras_and_the_log_sum_exp(is_compiled):
    variant, slopes = [load("sliding_window"), load("alibi")], torch.tensor([0.5, 0.1], device=DEVICE)

    def layer(q, k, v, window):
        out, lse = forward(q, k, v, variant, [(window,), (slopes,)], return_lse=True, target=TARGET)
        return out + lse[..., None]

    layer = torch.compile(layer, fullgraph=True, backend=COMPILER) if is_compiled else layer
    for length, window in [(50, 20), (70, 9), (90, 30)]:
        q, k, v = inputs = operands(length)
        logits = scores(q, k) - slopes[:, None, None] * distances(q)
        logits = logits.masked_fill((distances(q) < 0) | (distances(q) >= window), -torch.inf)
        expected = logits.softmax(3) @ v.double() + logits.logsumexp(3)[..., None]
        assert_same_gradients(layer(q, k, v, window), expected, inputs)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_unordered_pass_gives_way_to_the_setting_of_pytorch(is_compiled):
    events = []
    causal = nereid.load(ROOT / "examples/attention/causal.py", on_compile=events.append)
    layer = lambda *inputs: forward(*inputs, causal, deterministic=False, target="gfx942")
    layer = torch.compile(layer, fullgraph=True, backend=COMPILER) if is_compiled else layer
    q, k, v = inputs = operands(40, 128)
    for is_forced in (False, True):
        torch.use_deterministic_algorithms(is_forced, warn_only=True)
        try:
            assert_same_gradients(layer(q, k, v), scores(q, k).masked_fill(distances(q) < 0, -torch.inf).softmax(3) @ v.double(), inputs)
        finally:
            torch.use_deterministic_algorithms(False)
        kernels = {event.kernel for event in events}
        assert "backward_at_once" in kernels and ("backward_queries" in kernels) == is_forced


def test_a_compiled_function_follows_its_variant():
    layer = torch.compile(lambda *arguments: forward(*arguments, target=TARGET), fullgraph=True, backend=COMPILER)
    q, k, v = inputs = operands(40)
    for variant, extra, weights in [
        (load("causal"), (), lambda x: x.masked_fill(distances(q) < 0, -torch.inf).softmax(3)),
        (load("soft_cap"), (), lambda x: (50 * (x / 50).tanh()).softmax(3)),
        (load("sigmoid"), (-2.0,), lambda x: (x - 2).sigmoid()),
        (None, (), lambda x: x.softmax(3)),
    ]:
        assert_same_gradients(layer(q, k, v, variant, extra), weights(scores(q, k)) @ v.double(), inputs)


def test_packed_sequences_and_a_variant_that_only_the_graph_keeps():
    q, k, v = inputs = operands(40)
    starts, owner = torch.tensor([0, 15, 40], dtype=torch.int32, device=DEVICE), torch.arange(40, device=DEVICE) < 15
    out = forward(q, k, v, load("causal"), packing=Packing(starts, starts, 25, 25), target=TARGET)
    gc.collect()
    hidden = (distances(q) < 0) | (owner[:, None] != owner)
    assert_same_gradients(out, scores(q, k).masked_fill(hidden, -torch.inf).softmax(3) @ v.double(), inputs)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_gates_and_sinks_are_learnt(is_compiled):
    variant = [load("alibi"), load("forgetting"), load("sinks")]
    slopes = torch.tensor([0.05, 0.01], device=DEVICE)

    def layer(q, k, v, gates, sinks):
        decay = torch.nn.functional.logsigmoid(gates).cumsum(2)
        return forward(q, k, v, variant, [(slopes,), (decay, 0, gates.shape[2]), (sinks,)], target=TARGET)

    layer = torch.compile(layer, fullgraph=True, backend=COMPILER) if is_compiled else layer
    for length in (50, 70):
        q, k, v = inputs = operands(length)
        gates = (torch.randn(1, 2, length, device=DEVICE) + 3).requires_grad_()
        sinks = torch.randn(2, device=DEVICE, requires_grad=True)
        decay = torch.nn.functional.logsigmoid(gates.double()).cumsum(2)
        logits = scores(q, k) - slopes[:, None, None] * distances(q) + decay[..., None] - decay[:, :, None]
        logits = logits.masked_fill(distances(q) < 0, -torch.inf)
        weights = torch.cat([logits, sinks[:, None, None].expand(1, 2, length, 1)], 3).softmax(3)
        assert_same_gradients(layer(q, k, v, gates, sinks), weights[..., :-1] @ v.double(), [*inputs, gates, sinks])


def test_an_extra_alone_wants_a_gradient():
    q, k, v = (x.detach() for x in operands(8))
    sinks = torch.zeros(2, device=DEVICE, requires_grad=True)
    weights = scores(q, k).exp()
    expected = weights / (weights.sum(3, keepdim=True) + sinks.exp()[:, None, None]) @ v.double()
    assert_same_gradients(forward(q, k, v, load("sinks"), (sinks,), target=TARGET), expected, [sinks])


def test_fp8_operands_in_a_compiled_function():
    q, k, v = (x.detach().to(torch.float8_e4m3fn) for x in operands(40))
    layer = torch.compile(lambda *inputs: forward(*inputs, target=TARGET) * 2, fullgraph=True, backend=COMPILER)
    expected = scores(q, k).softmax(3) @ v.double() * 2
    torch.testing.assert_close(layer(q, k, v), expected.bfloat16(), atol=0.1, rtol=0)
