"""The comparing mode. Nereid's side is simulated, and PyTorch code stands in for Triton's side and for the clock."""

import dataclasses
import math

import nereid
import pytest
import torch
import triton
import triton.language as tl
from nereid._dropin import comparing


@pytest.fixture
def twin(monkeypatch, tmp_path):
    """Sets what Triton's code does with a launch's arguments."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    nereid.install(target="sm_80")
    from nereid._dropin.kernels import Taken

    Taken.session.settings = dataclasses.replace(Taken.session.settings, compare=True)

    def time_both(prepare, *calls):
        for call in calls:
            prepare()
            call()
        return [30.0, 10.0]

    monkeypatch.setattr(comparing, "time_both", time_both)
    monkeypatch.setattr(comparing, "is_capturing", lambda: False)
    yield lambda function: monkeypatch.setattr(Taken, "run_twin", lambda _, *given: function(*given[9:]))
    nereid.uninstall()


@triton.jit
def add_to(x, y, n, BLOCK: tl.constexpr = 64):
    i = tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(y + i, mask=i < n) + tl.load(x + i, mask=i < n), mask=i < n)


def right(x, y, n, _):
    y[:n] += x[:n].clone()


def test_each_distinct_launch_is_compared_once_and_runs_once(twin, capsys):
    twin(right)
    x, y = torch.ones(64), torch.zeros(64)
    for n in (50, 50, 50, 20):
        add_to[(1,)](x, y, n)
    assert y.tolist() == [4] * 20 + [3] * 30 + [0] * 14
    nereid.uninstall()
    assert [line.split() for line in capsys.readouterr().err.splitlines()[1:]] == [
        "add_to 1x1x1 3 equal 30.0 10.0 0.060".split(), "add_to 1x1x1 1 equal 30.0 10.0 0.020".split(),
        "nereid: 2 of 2 distinct launches agree, and Nereid saved 0.080 ms of Triton's 0.120 ms".split()]


def test_copies_alias_as_the_arguments_do(twin):
    seen = []
    twin(lambda x, y, n, _: (seen.append((x.data_ptr(), y.data_ptr())), right(x, y, n, _)))
    whole = torch.arange(40.0)
    add_to[(1,)](whole[3:], whole[23:], 17)
    assert seen[0][1] - seen[0][0] == 80 and seen[0][0] != whole[3:].data_ptr()
    assert nereid.summary().comparisons[0].difference == 0


@pytest.mark.parametrize("spoil, difference", [
    (lambda y: y[:4].mul_(1.001), 1e-3), (lambda y: y[:4].mul_(2), 0.5), (lambda y: y[:1].fill_(math.nan), math.inf),
    (lambda y: y[-1:].zero_(), 2.5e5)])
def test_a_difference_is_measured_over_what_changed(twin, spoil, difference):
    twin(lambda x, y, n, _: (right(x, y, n, _), spoil(y)))
    y = torch.cat([torch.ones(4), torch.full((1000,), 1e6)])
    add_to[(1,)](torch.ones(4), y, 4)
    [found] = nereid.summary().comparisons
    assert found.difference == pytest.approx(difference, rel=0.01) and found.agrees == (difference < 0.01)
    assert ("DIFFERS" in comparing.tabulate([found])) != found.agrees
    assert y[:4].tolist() == [2] * 4 and y[-1] == 1e6


def test_a_tuners_trials_are_not_compared(twin):
    twin(right)
    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 64)], key=["n"], restore_value=["y"])(add_to)
    tuned[(1,)](torch.ones(8), y := torch.zeros(8), 8)
    assert [each.launches for each in nereid.summary().comparisons] == [1] and y.tolist() == [1] * 8


def test_a_launch_that_cannot_be_compared_still_runs(twin):
    @triton.jit
    def through_table(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 5.0)

    twin(lambda *_: 1 / 0)
    y = torch.zeros(2)
    through_table[(1,)](torch.tensor([y.data_ptr()]))
    add_to[(1,)](torch.ones(2), y, 2)
    assert y.tolist() == [6, 1]
    table = comparing.tabulate(nereid.summary().comparisons)
    assert "through_table: not compared, since it reaches memory through addresses" in table
    assert "add_to: not compared, since it raised ZeroDivisionError" in table
