"""A record as a file: who may write it, and what a damaged one gets."""

import json
import os
import re
import signal

import nereid
import pytest
from support import BUILD, DATA, ROOT, cli, python

RECORD = (DATA / "record-v1.json").read_text()


def build(folder, text, *words, status=0):
    (folder / "r.json").write_text(text)
    return cli("compile", "--from", "r.json", "-t", "gfx1100", "--emit", "bundle", "-o", "out", *words,
               cwd=folder, status=status).stderr


def test_a_record_of_version_1_builds(tmp_path):
    assert build(tmp_path, RECORD, "-n", "rms_norm") == ""
    assert '"*fp32, *fp32, *fp32, i32, 128" with 4 warps, for gfx1100' in cli("bundle", tmp_path / "out").stdout


def test_a_record_saved_on_windows_gives_the_same_bundle(tmp_path):
    build(tmp_path, RECORD, "-n", "rms_norm")
    plain = (tmp_path / "out").read_bytes()
    build(tmp_path, "\ufeff" + RECORD.replace("\n", "\r\n"), "-n", "rms_norm")
    assert (tmp_path / "out").read_bytes() == plain


@pytest.mark.parametrize("old, new, message", [
    ('"version": 1', '"version": 2', "has version 2, and this Nereid reads up to version 1"),
    ('"nereid-record"', '"nereid-tuning"', "this is not a record"),
    ('"assertions": false', '"assertions": fals', "is damaged"),
    ('"assertions": false', '"assertions": 0', "expected true or false for 'assertions'"),
    ('"tuned"', '"tunned"', "there is no field 'tunned'"),
    ('"tuned": ["BM"', '"tuned": ["BQ"', "'linear' has no parameter 'BQ'"),
    ('"kernels": [', '"kernels": [], "kern\\u0065ls": [', "has the field 'kernels' twice"),
    ('"source": 0', '"source": 0, "source": 0', "has the field 'source' twice"),
    ('"source": 0', '"source": 1', "expected an integer from 0 to 0"),
    ('"num_warps": 4', '"num_warps": -4', "expected an integer from 0"),
    ('i32:16, 128"', 'i32:16"', "one entry for each parameter"),
    ('i32:16, 128"', 'i32:16, 1 28"', "expected ','"),
    ('"name": "linear"', '"name": "rms_norm"', "two kernels are named"),
    ('{"width": 96}', '{"width": "96"}', "expected an integer"),
    ('"triton_version": "3.6.0"', '"triton_version": "4.2"', "4.2"),
])
def test_damage_is_located(tmp_path, old, new, message):
    line = RECORD[:RECORD.index(old)].count("\n") + 1
    assert re.match(rf"r.json:{line}:\d+: error: .*{message}", build(tmp_path, RECORD.replace(old, new, 1), status=1))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("text, message", [
    (RECORD[:1500], "ends too soon"), ("", "ends too soon"), ("[" * 100_000, "nests too deeply"),
    (RECORD.replace("def rms_norm(", "def rms_norm(("), "the source of 'rms_norm' is damaged\nmodel.py:"),
    (RECORD.replace("tl.rsqrt", "tl.rsqr"), "cannot build this variant of 'rms_norm' for gfx1100\nmodel.py:19:"),
], ids=range(5))
def test_other_damage_is_located_too(tmp_path, text, message):
    assert re.match(rf"r.json:\d+:\d+: error: .*{message}", build(tmp_path, text, status=1))


@pytest.mark.parametrize("name, message", [("/dev/zero", "at most 256 MiB"), ("absent", "No such file"), (".", "Is a directory")])
def test_what_cannot_be_read_is_refused(tmp_path, name, message):
    assert message in cli("compile", "--from", name, "-t", "gfx942", "--emit", "bundle", "-o", "out", cwd=tmp_path, status=1).stderr


def test_the_record_is_never_the_output(tmp_path):
    (tmp_path / "out").symlink_to("r.json")
    build(tmp_path, RECORD, "-n", "rms_norm", status=1)
    assert (tmp_path / "r.json").read_text() == RECORD


@pytest.mark.parametrize("text", ["print('my program')\n", '{"kernels": []}', RECORD[:1500],
                                  RECORD.replace('"version": 1', '"version": 2'), RECORD.replace('"id"', '"di"')], ids=range(5))
def test_recording_leaves_any_other_file_as_it_is(tmp_path, text):
    (tmp_path / "precious").write_text(text)
    with pytest.raises(nereid.Error, match=r"precious:\d+:\d+: error: "):
        nereid.install(record=tmp_path / "precious")
    assert os.listdir(tmp_path) == ["precious"] and (tmp_path / "precious").read_text() == text


@pytest.mark.parametrize("name, message", [("absent/r.json", "No such file"), (".", "not a regular file")])
def test_a_place_that_cannot_hold_a_record_stops_the_run_before_it_starts(tmp_path, name, message):
    done = python("-m", "nereid.run", "--record", name, "-c", "print('ran')", cwd=tmp_path, status=1)
    assert message in done.stderr and not done.stdout


def test_a_link_and_the_mode_are_kept_and_an_idle_run_is_named(tmp_path):
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link").symlink_to("real")
    before = dict(os.environ)
    nereid.install(record=tmp_path / "link")
    nereid.uninstall()
    assert os.environ == before and (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_mode & 0o777 == 0o640
    assert "launched no kernel" in build(tmp_path, (tmp_path / "real").read_text(), status=1)


PROGRAM = """
import multiprocessing, os, signal, threading, torch, triton, triton.language as tl

def make(value):
    value = tl.constexpr(value)
    @triton.jit
    def fill(x, BLOCK: tl.constexpr):
        tl.store(x + tl.arange(0, BLOCK), value)
    return fill

def work(value, blocks):
    for block in blocks:
        make(value)[(1,)](torch.zeros(block), block)

if __name__ == "__main__":
    work(0, [1])
    os.chdir("/")
    fork, spawn = map(multiprocessing.get_context, ("fork", "spawn"))
    workers = [
        spawn.Process(target=exec, args=("import __mp_main__ as m; m.work(1, [1]); m.work(0, [2])",)),
        fork.Process(target=work, args=(0, [4, 8, 16])), fork.Process(target=work, args=(0, [32, 64, 128])),
        threading.Thread(target=work, args=(0, [256, 512])), threading.Thread(target=work, args=(0, [1024, 2048]))]
    for step in ("start", "join"):
        for worker in workers:
            getattr(worker, step)()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_children_and_threads_share_a_record_that_outlives_a_killed_run(tmp_path):
    (tmp_path / "app.py").write_text(PROGRAM)
    done = python("-m", "nereid.run", "--target", "gfx942", "--record", "r.json", "app.py", cwd=tmp_path,
                  env={"TRITON_CACHE_DIR": str(tmp_path / "triton")}, status=-signal.SIGKILL)
    kernels = json.loads((tmp_path / "r.json").read_text())["kernels"]
    assert {k["name"]: sorted(int(v["signature"].split()[1]) for v in k["variants"]) for k in kernels} == {
        "fill": [2**i for i in range(12)], "fill_2": [1]}, done.stderr


@pytest.mark.skipif(not (ROOT / ".venv/triton-3.9").is_dir(), reason="./dev test installs Triton 3.9")
def test_recording_under_the_newest_triton():
    """The recorder reads the frames of Triton's own launch."""
    done = python("-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/python/test_recording.py", "-k",
                  "never_hidden or not_hidden or tuning_choices", env={"PYTHONPATH": f"{ROOT}/.venv/triton-3.9:{BUILD}/python"})
    assert "9 passed" in done.stdout
