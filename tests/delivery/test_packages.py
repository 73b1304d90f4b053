"""The slow ways to get Nereid. Those that fetch it take the last commit, and build all of it."""

import shutil
import sys
from pathlib import Path

import pytest
from projects import ATTENTION, BUILD, PYTHON_JOB, ROOT, build_project, run, stand_ins

pytestmark = pytest.mark.packaging


def revision():
    return run("git", "rev-parse", "HEAD", cwd=ROOT).strip()


def check_pip_install(folder, requirement):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", "numpy", requirement)
    assert str(folder) in run(folder / "bin/python", "-c", PYTHON_JOB)
    assert "gfx1201" in run(folder / "bin/nereid", *ATTENTION)


@pytest.mark.parametrize("generator", ["DEB", "TGZ"])
def test_cpack(tmp_path, generator):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", tmp_path)
    (package,) = tmp_path.glob("nereid*")
    (tmp_path / "root").mkdir()
    if generator == "DEB":
        assert "libstdc++6" in run("dpkg-deb", "--field", package, "Depends")
        run("dpkg-deb", "--extract", package, tmp_path / "root")
    else:
        run("tar", "-xf", package, "-C", tmp_path / "root")
    (prefix,) = (tmp_path / "root").iterdir()
    assert "gfx1201" in run(prefix / "bin/nereid", *ATTENTION)


def test_a_wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, "-w", tmp_path)
    (wheel,) = tmp_path.glob("nereid-*-cp310-abi3-*.whl")
    check_pip_install(tmp_path / "venv", wheel)


def test_pip_from_git(tmp_path):
    check_pip_install(tmp_path / "venv", f"git+file://{ROOT}@{revision()}")


def test_fetch_content(tmp_path):
    source = shutil.copytree(Path(__file__).parent / "embedding", tmp_path / "project")
    build = build_project(source, f"-DREPOSITORY=file://{ROOT}", f"-DREVISION={revision()}")
    assert run(build / "embedding") == "0 3 6 9\n"


def test_fetch_content_of_the_runtime_alone(tmp_path):
    source = shutil.copytree(ROOT / "examples/aot", tmp_path / "project")
    lists = source / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("find_package(Nereid REQUIRED)", f"""
        include(FetchContent)
        FetchContent_Declare(nereid GIT_REPOSITORY file://{ROOT} GIT_TAG {revision()})
        FetchContent_MakeAvailable(nereid)"""))
    build = build_project(source, "-DNEREID_BUILD_COMPILER=OFF", "-DNEREID_LLVM_ROOT=/missing",
                          "-DNEREID_ZSTD_ARCHIVE=OFF",
                          f"-DNEREID_EXECUTABLE={BUILD}/bin/nereid")
    assert run(build / "aot-example", "--no-check", **stand_ins()).count("launched") == 4
