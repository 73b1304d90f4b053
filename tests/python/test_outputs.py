"""What the `nereid` program writes, and the options that it refuses."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from support import DATA, ROOT, SAMPLES, cli, execute

COPY = ("-n", "copy", "-s", "*fp32:16,*fp32:16,i32", "-t", "gfx942")
COMPILE = ("compile", "main.py", *COPY)
RUN = ("main.py", "-n", "copy", "-t", "sm_80", "--grid", 1, "x=@x.npy", "out=zeros:fp32:4", "n=4")
HEAD = "import triton, triton.language as tl\n"


@pytest.fixture
def folder(tmp_path):
    shutil.copy(SAMPLES, tmp_path)
    shutil.copy(DATA / "tuning-v1.json", tmp_path / "tuning.json")
    shutil.copy(ROOT / "tests/delivery/data/version1.bundle", tmp_path / "old.bundle")
    (tmp_path / "main.py").write_text("from samples import copy\nimport unneeded\n")
    (tmp_path / "unneeded.py").write_text("X = 1\n")
    (tmp_path / "variant").write_text(f"{HEAD}@triton.jit\ndef mask(b, h, q, k, extra): return q >= k\n")
    (tmp_path / "precious").write_text("precious")
    np.save(tmp_path / "x.npy", np.ones(4, np.float32))
    (tmp_path / "soft").symlink_to("x.npy")
    (tmp_path / "dangling").symlink_to("new")
    os.link(tmp_path / "samples.py", tmp_path / "hard")
    (tmp_path / "sub").mkdir()
    return tmp_path


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("words, message", [
    *(((command, *RUN, "--save", f"out={path}"), "not overwritten")
      for command in ("run", "check") for path in ("main.py", "hard", "x.npy", "soft", "sub/../x.npy")),
    (("run", *RUN, "--tuning", "new", "--save", "out=new"), "not overwritten"),
    (("run", *RUN, "--save", "out=new", "--save", "x=dangling"), "two outputs"),
    (("run", *RUN, "--save", "out=precious", "--save", "x=absent/x.npy"), "cannot write 'absent/x.npy'"),
    *(((*COMPILE, "-o", path), "not overwritten") for path in ("samples.py", "hard", "unneeded.py")),
    ((*COMPILE, "--tuning", "tuning.json", "-o", "tuning.json"), "not overwritten"),
    ((*COMPILE, "-o", "new", "--depfile", "main.py"), "not overwritten"),
    ((*COMPILE, "-o", "new", "--depfile", "./new"), "two outputs"),
    ((*COMPILE, "-o", "precious", "--depfile", "sub"), "cannot write 'sub'"),
    ((*COMPILE, "-o", "new\nline", "--depfile", "new"), "cannot name"),
    ((*COMPILE, "--emit", "bundle", "--header", "k.h", "--source", "k.h"), "two outputs"),
    ((*COMPILE, "--emit", "bundle", "-o", "new", "--header", "absent/k.h"), "cannot write"),
    (("report", "main.py", *COPY, "-o", "hard"), "not overwritten"),
    (("report", "main.py", *COPY, "-o", "new", "--svg", "new"), "two outputs"),
    (("report", "main.py", *COPY, "--tuning", "absent"), "no tuning file"),
    (("bundle", "old.bundle", "-o", "old.bundle"), "not overwritten"),
    (("bundle", "old.bundle", "--source", "old.bundle"), "not overwritten"),
    (("mask", "variant", "--length", 256, "--svg", "variant"), "not overwritten"),
    (("mask", "variant", "extra=(@x.npy,)", "--length", 256, "--svg", "soft"), "not overwritten")])
def test_a_refused_command_changes_no_file(folder, words, message):
    before = contents(folder)
    assert message in cli(*words, cwd=folder, status=1).stderr
    assert contents(folder) == before


def test_an_output_is_written_through_its_link_and_keeps_its_mode(folder):
    (folder / "precious").chmod(0o600)
    (folder / "link").symlink_to("precious")
    cli(*COMPILE, "-o", "link", "--depfile", os.devnull, cwd=folder)
    assert (folder / "link").is_symlink() and "s_endpgm" in (folder / "precious").read_text()
    assert (folder / "precious").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("words", [
    (*COMPILE, "-o", "a", "--output", "b"), (*COMPILE, "--emit", "asm", "--emit", "llvm"),
    (*COMPILE, "-w", 2, "--num-warps", 4), (*COMPILE, "-D", "A=1", "-D", "A=2"),
    (*COMPILE, "--bundle-name", "a"), (*COMPILE, "--emit", "binary", "--ptx-only", "-o", "a"),
    (*COMPILE, "-o", "-", "--depfile", "a"), ("run", *RUN, "--grid", 2), ("run", *RUN, "n=3"),
    ("check", *RUN, "--tuning", "a"), ("mask", "variant", "-t", "sm_80,gfx942"),
    ("mask", "variant", "extra=(1,)", "extra=(2,)"),
    ("attention", "-t", "sm_80", "-o", "a", "--dtype", "fp16", "--dtype", "bf16")])
def test_an_option_that_would_be_dropped_is_refused(folder, words):
    assert "usage: nereid" in cli(*words, cwd=folder, status=2).stderr


def test_head_sizes_accumulate(tmp_path):
    cli("attention", "-t", "sm_80", "--ptx-only", "--head-size", 32, "--head-size", 16, "-o", tmp_path / "both")
    for size in (32, 16):
        cli("attention", "-t", "sm_80", "--ptx-only", "--head-size", size, "-o", tmp_path / str(size))
    assert cli("bundle", tmp_path / "both").stdout == cli("bundle", tmp_path / "32", tmp_path / "16").stdout


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("name", ["run 12:30", "a#b$c$(d)", "a;b|c", "50%", "a\\ b\\#", "größe", "a=b"])
def test_make_reads_any_path_in_a_depfile(tmp_path, name):
    (tmp_path / name).mkdir()
    source, output = shutil.copy(SAMPLES, tmp_path / name), tmp_path / name.replace("=", "")
    output = output.with_name(output.name + ".s")
    cli("compile", source, *COPY, "-o", output, "--depfile", tmp_path / "k.d")
    (tmp_path / "Makefile").write_text((tmp_path / "k.d").read_text() + "\ttrue\n")
    for age, is_stale in ((0, False), (2**32, True)):
        os.utime(source, (age, age))
        assert subprocess.run(["make", "-q", output], cwd=tmp_path).returncode == is_stale


@pytest.mark.parametrize("compiler, language, calls", [
    ("gcc", "c", "k_BUFSIZ(s, g, 0, 1, 2, 3, 4, 5, 6); k_INT8_MAX_(s, g, 0); k_new__(s, g, 0, 1); k_new_(s, g, 0);"),
    ("g++", "c++", "auto *f = &k::INT8_MAX_; auto *h = &k::grxC3xB6xC3x9Fe;")])
def test_launchers_compile_whatever_the_names(tmp_path, compiler, language, calls):
    kernels = {"BUFSIZ": "INT8_MAX, EINVAL, MINE, größe, size_t, _Bool", "INT8_MAX": "", "new": "n", "new_": "",
               "MINE": "", "größe": "", "defined": ""}
    (tmp_path / "k.py").write_text(HEAD + "".join(
        f"@triton.jit\ndef {name}(x, {more}): tl.store(x, 1)\n" for name, more in kernels.items()))
    selections = [word for name, more in kernels.items()
                  for word in ("-n", name, "-s", "*i32" + ", i32" * len(re.findall(r"\w+", more)))]
    cli("compile", "k.py", *selections, "-t", "gfx942", "--emit", "bundle", "--header", "k.h", cwd=tmp_path)
    (tmp_path / "use").write_text(
        '#include <errno.h>\n#include <stdio.h>\n#define MINE 3\n#include "k.h"\n'
        f"int use(nereid_bundle_stream s, nereid_bundle_grid g) {{ {calls} return MINE + BUFSIZ; }}\n")
    execute(compiler, "-x", language, "-std=c++20" if language == "c++" else "-std=c99", "-Werror", "-fsyntax-only",
            f"-I{ROOT}/runtime/include", tmp_path / "use")
