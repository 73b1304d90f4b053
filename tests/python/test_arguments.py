"""What Python values mean as arguments, in the simulator."""

import ml_dtypes
import nereid
import numpy as np
import pytest
from support import SAMPLES

ON = {"target": "gfx942"}


@pytest.fixture
def compiles():
    return []


@pytest.fixture
def module(compiles):
    return nereid.load(SAMPLES, cache_dir="", on_compile=compiles.append)


@pytest.mark.parametrize("value, entry", [
    (1, "i32:1"), (0, "i32:16"), (-16, "i32:16"), (24, "i32:8"), (7, "i32"), (2**31 - 1, "i32"),
    (2**31, "i64:16"), (-(2**31) - 1, "i64"), (2**63, "u64:16"), (True, "u1"), (1.0, "fp32"),
    (np.int8(5), "i32"), (np.float64(0.5), "fp32"), (np.bool_(True), "u1")])
def test_a_number_is_specialised_by_its_value(module, compiles, value, entry):
    module.put[(1,)](out := np.zeros(1), value, **ON)
    assert (out[0], compiles[0].signature) == (float(value), f"*fp64:16, {entry}")


def test_the_source_can_turn_specialisation_off(module, compiles):
    out = np.zeros(1, np.int64)
    for a, b in [(1, 16), (16, 3)]:
        module.plain[(1,)](out, a, b, 3, **ON)
        assert out[0] == a + b + 3
    assert [event.signature for event in compiles] == ["*i64:16, i32, i32, i64"]
    with pytest.raises(nereid.Error, match="'c' of 'plain' is declared as i64"):
        module.plain[(1,)](out, 1, 1, 2.5, **ON)


@pytest.mark.parametrize("dtype", [bool, np.uint16, np.float16, ml_dtypes.bfloat16,
                                   ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz])
def test_arrays_are_changed_in_place(module, dtype):
    x, out = np.arange(8).astype(dtype), np.zeros(8, dtype)
    module.copy[(1,)](x, out, 8, **ON)
    assert out.tobytes() == x.tobytes()


def test_a_view_has_the_bounds_of_its_allocation(module):
    whole, out = np.arange(24, dtype=np.int32), np.zeros(64, np.int32)
    view = whole.reshape(4, 6)[1:2, 1:3]
    module.copy[(1,)](view, out, 17, **ON)
    assert list(out[:17]) == list(range(7, 24))
    with pytest.raises(nereid.Error, match=r"samples.py:10:\d+: error: .*'x'") as failure:
        module.copy[(1,)](view, out, 18, **ON)
    assert failure.value.kind == "device"


def test_a_read_only_array_can_be_read_and_not_written(module):
    data = bytes(range(8))
    frozen, out = np.frombuffer(data, np.uint8), np.zeros(8, np.uint8)
    module.copy[(1,)](frozen[1:], out, 7, **ON)
    assert list(out) == [1, 2, 3, 4, 5, 6, 7, 0]
    with pytest.raises(nereid.Error, match="'out' of 'copy' is read-only"):
        module.copy[(1,)](out, frozen, 8, **ON)
    assert list(data) == list(range(8))


def test_dlpack(module):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__ = array.__dlpack__

    x, out = np.arange(10, dtype=np.float32), np.zeros(8, np.float32)
    x.flags.writeable = False
    module.copy[(1,)](Foreign(x[2:]), Foreign(out), 8, **ON)
    assert list(out) == list(x[2:])


def test_tuples_functions_types_and_text(module):
    def triple_from_afar(factor):
        return nereid.parse(f"import triton\n@triton.jit\ndef double(x): return {factor} * x").double

    table, out = np.array([1.25, 2.75], np.float32), np.zeros(1, np.float32)
    for function, dtype, mode, want in [(module.double, "fp32", "add", 15.5),
                                        (module.double, "int32", "sub", -5),
                                        (triple_from_afar(3), "fp32", "add", 18.25),
                                        (triple_from_afar(4), "fp32", "add", 21)]:
        module.apply[(1,)](out, (table, [1, 10]), function, nereid.DType(dtype), mode, **ON)
        assert out[0] == want


def test_a_descriptor(module):
    x, out = np.arange(20 * 24, dtype=np.float32).reshape(20, 24), np.ones((16, 16), np.float32)
    module.corner[(1,)](nereid.TensorDescriptor(x, x.shape, (24, 1), (16, 16)), out, **ON)
    assert (out == np.pad(x[16:, 16:], ((0, 12), (0, 8)))).all()
    with pytest.raises(nereid.Error, match="multiples of 16 bytes"):
        module.corner[(1,)](nereid.TensorDescriptor(x, x.shape, (23, 1), (16, 16)), out, **ON)


def test_a_parameter_wins_over_an_option_of_its_name(module, compiles):
    module.named_like_options[(1,)](target=(out := np.zeros(1, np.int32)), stream=5, num_warps=2)
    assert (out[0], compiles[0].num_warps) == (7, 2)


def test_memory_behind_a_loaded_address_must_be_declared(module):
    hidden, out = np.array([42], np.int32), np.zeros(1, np.int32)
    addresses = np.array([hidden.ctypes.data], np.int64)
    with pytest.raises(nereid.Error):
        module.indirect[(1,)](addresses, out, **ON)
    module.indirect[(1,)](addresses, out, reachable=[hidden], **ON)
    assert out[0] == 42


def test_printing_and_assertions(module, capsys):
    module.chatty[(1,)](7, **ON)
    assert "n is" in capsys.readouterr().out
    with pytest.raises(nereid.Error, match="(?s)samples.py:.*n is too large"):
        module.chatty[(1,)](11, **ON)


def test_a_heuristic_sees_each_launchs_shapes(module):
    for count in (3, 5, 3):
        module.rows[(1,)](x := np.zeros((count, 2), np.int32), **ON)
        assert x[0, 0] == count


def test_a_grid_function_sees_the_first_configuration_that_compiles(module):
    out = np.zeros(300, np.int32)
    module.tuned[lambda meta: [nereid.cdiv(len(meta["out"]), meta["BLOCK"])]](out, 300, **ON)
    assert (out == 128).all()
    with pytest.raises(ZeroDivisionError):
        module.tuned[lambda meta: (1 // 0,)](out, 300, **ON)


def test_tritons_own_options_are_accepted_and_an_empty_grid_does_nothing(module):
    out = np.zeros(1, np.int32)
    module.put[(0, 3)](out, 5, num_ctas=1, waves_per_eu=2, enable_fp_fusion=False, maxnreg=None, **ON)
    assert out[0] == 0


@pytest.mark.parametrize("grid, value, keywords, message", [
    ((1,), {}, {}, "'value' of 'put' is of type dict"),
    ((1,), 2**64, {}, "'value' of 'put' does not fit"),
    ((1,), np.zeros(1, np.complex64), {}, "complex64"),
    ((1,), np.zeros(1, ">f4"), {}, "byte order"),
    ((1,), 0, {"colour": 1}, "no parameter 'colour'"),
    ((1,), 0, {"num_warps": "4"}, "num_warps must be"),
    ((1,), 0, {"num_warps": 3}, "num_warps"),
    ((1,), 0, {"target": "gfx1"}, "unknown target"),
    ((1, 1, 1, 1), 0, {}, "one to three integers"),
    ((1.5,), 0, {}, "one to three integers"),
    ((-1,), 0, {}, "grid"),
])
def test_bad_launches(module, grid, value, keywords, message):
    with pytest.raises(nereid.Error, match=message):
        module.put[grid](np.zeros(1), value, **keywords)
