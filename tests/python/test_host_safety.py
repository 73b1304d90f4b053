"""No signal, fork or option aborts or hangs the host, and read-only memory stays as it is."""

import signal

import nereid
import numpy as np
import pytest
from support import DATA, SAMPLES, python, stand_in

DEMANDING = DATA / "demanding.py"
START = f"""
import os, signal, sys, threading, time
import nereid, numpy as np
m = nereid.load({str(DEMANDING)!r})
x = np.zeros(1 << 19, np.float32)
"""
ON = {"target": "gfx942"}


@pytest.fixture(scope="module")
def samples():
    return nereid.load(SAMPLES, cache_dir="")


@pytest.fixture(scope="module")
def demanding():
    return nereid.load(DEMANDING, cache_dir="")


@pytest.mark.parametrize("call", [
    pytest.param("m.spin[(1,)](x, 2**31 - 1, target='sm_80')", id="long program"),
    pytest.param("m.spin[(2**31 - 1,)](x, 2, target='sm_80')", id="large grid"),
    pytest.param("m.unrolled.compile('*fp32, *fp32, i32, 4000', 'gfx942')", id="compile"),
    pytest.param("m.slow_to_tune.prepare_for(x, x, 128, target='gfx942')", id="configurations")])
def test_ctrl_c_ends_a_long_call_and_leaves_the_module_usable(call):
    done = python("-c", START + f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt as interrupt:
    print("interrupted")
m.spin[(1,)](out := np.zeros(128, np.int32), 1, target="sm_80")
print(out[5])
""")
    assert done.stdout.split() == ["interrupted", "25"]


def test_an_interrupted_compile_does_not_run_to_its_end_first():
    python("-c", START + f"""
ended = []
m = nereid.load({str(DEMANDING)!r}, on_compile=ended.append)
signal.signal(signal.SIGALRM, lambda *_: sys.exit(len(ended) + 7))
signal.setitimer(signal.ITIMER_REAL, 0.05)
m.unrolled.compile("*fp32, *fp32, i32, 4000", "gfx942")
""", status=7)


def test_ctrl_c_in_a_listener_is_not_lost():
    def interrupt(event):
        raise KeyboardInterrupt

    module, out = nereid.load(SAMPLES, cache_dir="", on_compile=interrupt), np.zeros(1, np.int32)
    with pytest.raises(KeyboardInterrupt):
        module.put[(1,)](out, 5, **ON)
    assert out[0] == 0


@pytest.mark.parametrize("delay", [0, 0.003, 0.01, 0.03, 0.1, 0.3])
def test_a_forked_child_compiles_what_a_thread_of_its_parent_was_compiling(delay):
    python("-W", "ignore", "-c", START + f"""
y = x.copy()
run = lambda: m.unrolled[(1,)](x + 1, y, 128, 150, target="gfx942")
thread = threading.Thread(target=run)
thread.start()
time.sleep({delay})
if os.fork() == 0:
    signal.alarm(200)
    run()
    os._exit(int(y.sum() != 2 * 128 * 150))
thread.join()
assert os.wait()[1] == 0
""")


def test_a_compile_leaves_the_hosts_signal_handlers_alone():
    done = python("-c", START + """
caught = lambda: [line for line in open("/proc/self/status") if line.startswith("SigCgt")]
threading.Thread().start()
signal.signal(signal.SIGUSR1, lambda *_: print("mine"))
before = caught()
m.unrolled.compile("*fp32, *fp32, i32, 2", "gfx942")
assert caught() == before
os.kill(os.getpid(), signal.SIGUSR1)
""", env={"TMPDIR": "/nonexistent"})
    assert done.stdout == "mine\n"


def test_an_uncaught_ctrl_c_ends_the_process():
    python("-c", START + """
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
m.spin[(1,)](x, 2**31 - 1, target="sm_80")
""", status=-signal.SIGINT)


@pytest.mark.parametrize("options, message", [
    ({"num_ctas": 2}, "num_ctas must be 1"),
    ({"ptx_options": "--fmad=false"}, "ptx_options"),
    ({"ptx_version": 70}, "ptx_version"),
    ({"extern_libs": {"mine": "mine.bc"}}, "extern_libs"),
    ({"debug": True, "sanitize_overflow": True}, "sanitize_overflow"),
    ({"enable_fp_fusion": "False"}, "True or False"),
    ({"num_stages": 60000}, "num_stages is 60000"),
    ({"num_stages": -1}, "num_stages"),
    ({"maxnreg": 1}, "maxnreg is 1"),
    ({"maxnreg": 60000}, "maxnreg is 60000"),
    ({"num_warps": 2**70}, "num_warps")])
def test_an_option_that_cannot_be_honoured_is_refused(samples, options, message):
    with pytest.raises(nereid.Error, match=message):
        samples.put[(1,)](np.zeros(1, np.int32), 5, **options, **ON)
    with pytest.raises(nereid.Error, match=message):
        samples.put.compile("*i32, i32", "sm_80", **options)


def test_debug_needs_the_assertions(samples):
    with pytest.raises(nereid.Error, match="n is too large"):
        samples.chatty[(1,)](11, debug=True, **ON)
    with pytest.raises(nereid.Error, match="TRITON_DEBUG=0"):
        nereid.load(SAMPLES, defines={"TRITON_DEBUG": 0}).chatty[(1,)](11, debug=True, **ON)


def test_a_simulated_launch_refuses_a_stream(samples):
    with pytest.raises(nereid.Error, match="this launch is simulated"):
        samples.put[(1,)](np.zeros(1, np.int32), 5, stream=0x1000, **ON)


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_a_cooperative_grid_meets_or_is_refused(demanding, target):
    options = {"launch_cooperative_grid": True, "target": target, "num_warps": 1}
    demanding.meet[(40,)](np.zeros(1, np.int32), out := np.zeros(40, np.int32), **options)
    assert (out == 40).all()
    with pytest.raises(nereid.Error, match="must fit the device at once") as failure:
        demanding.meet[(10**6,)](np.zeros(1, np.int32), np.zeros(10**6, np.int32), **options)
    assert failure.value.kind == "resources"


def test_the_simulator_has_its_targets_limits_on_the_grid(demanding):
    out = np.zeros(1, np.int32)
    for target in ("gfx1201", "sm_80"):
        with pytest.raises(nereid.Error, match=f"axis 1 is 65537, and the limit on {target}"):
            demanding.last_row[(1, 65537)](out, target=target)
    demanding.last_row[(1, 65537)](out, target="gfx1100", num_warps=1)
    assert out[0] == 65536


@pytest.mark.parametrize("target, is_native", [
    ("gfx90a", False), ("gfx1100", False), ("gfx942", True), ("gfx1201", True)])
def test_a_float_atomic_is_an_instruction_only_where_it_works_on_pinned_memory(demanding, target, is_native):
    code = demanding.accumulate.compile("*fp32, *fp32", target).text("asm")
    assert ("atomic_add_f32" in code, "atomic_cmpswap" in code) == (is_native, not is_native)


class Exported:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def locked_view(array):
    view = array[:]
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("share", [
    pytest.param(locked_view, id="view"),
    pytest.param(lambda array: np.broadcast_to(array, (2, 8)), id="broadcast"),
    pytest.param(lambda array: np.asarray(memoryview(array).toreadonly()), id="buffer"),
    pytest.param(lambda array: Exported(locked_view(array)), id="dlpack")])
def test_read_only_memory_stays_as_it_is(samples, share):
    memory, out = np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    with pytest.raises(nereid.Error, match=r"(?s)samples.py:10:.*'out' of 'copy' is read-only"):
        samples.copy[(1,)](out, share(memory), 8, **ON)
    samples.copy[(1,)](out, share(memory), 0, **ON)
    samples.copy[(1,)](share(memory), out, 8, **ON)
    assert list(memory) == list(out) == list(range(8))


def test_a_read_only_view_sees_what_is_stored_through_its_base(demanding):
    memory = np.ones(3 * 128, np.float32)
    demanding.unrolled[(1,)](locked_view(memory), memory[128:], 128, 2, **ON)
    assert list(memory[::128]) == [1, 2, 4]


def test_reachable_memory_may_be_read_only(samples):
    hidden, out = np.frombuffer(bytes([42, 0, 0, 0]), np.int32), np.zeros(1, np.int32)
    samples.indirect[(1,)](np.array([hidden.ctypes.data]), out, reachable=[hidden], **ON)
    assert out[0] == 42


def test_attention_does_not_fill_read_only_memory_through_a_hook():
    variant = nereid.parse("import triton, triton.language as tl\n@triton.jit\n"
                           "def score(value, batch, head, q_pos, k_pos, extra):\n"
                           "    tl.store(extra[0], 1)\n    return value\n")
    q, frozen = np.ones((1, 1, 16, 16), np.float16), np.frombuffer(bytes(4), np.int32)
    with pytest.raises(nereid.Error):
        nereid.attention.forward(q, q, q, variant=variant, extra=(frozen,), **ON)
    assert frozen[0] == 0


def test_a_parameter_named_target_leaves_a_way_to_choose_one():
    targets, out = [], np.zeros(1, np.int32)
    module = nereid.load(SAMPLES, cache_dir="", on_compile=lambda event: targets.append(event.target))
    module.named_like_options[(1,)](out, 5, num_warps=2, target="gfx1100")
    module.named_like_options[(1,)](target=out, stream=6, num_warps=2, nereid_target="gfx90a")
    assert (out[0], targets) == (8, ["gfx1100", "gfx90a"])


@pytest.mark.parametrize("platform, devices", [("cuda", "sm_90,sm_86"), ("hip", "gfx942,gfx1201")])
def test_streams_and_graphs_on_a_stand_in(platform, devices):
    done = python("-B", DATA / "streams_on_stand_in.py", platform, env=stand_in(devices))
    assert "n is too large" in done.stderr, "the last failure is reported at exit"
