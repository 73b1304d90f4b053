"""Includes point only downwards, and a vendor's headers stay behind their interface."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# The components directly below each one. It may include those, and whatever they may.
BELOW = {
    "runtime": [],
    "dialects": ["runtime"],
    "common": ["dialects"],
    "layout": ["common"],
    "analysis": ["layout"],
    "frontend": ["analysis"],
    "transforms": ["analysis"],
    "schedule": ["transforms"],
    "merge": ["transforms"],
    "codegen": ["analysis"],
    "backend": ["analysis"],
    "simulator": ["analysis"],
    "pipeline": ["frontend", "schedule", "merge", "codegen", "backend", "simulator"],
    "jit": ["pipeline"],
    "attention": ["jit"],
    "library": ["jit"],
    "python": ["jit"],
    "tools": ["jit"],
}
# The one file of each component that chooses between the vendors.
CHOOSERS = {"compiler/backend/Toolchain.cpp", "compiler/codegen/Isa.cpp"}


def component(path):
    first, second = path.split("/")[:2]
    return second if first == "compiler" else first


def reaches(upper, lower):
    return upper == lower or any(reaches(next_down, lower) for next_down in BELOW[upper])


def points_downwards(source, header):
    return reaches(component(source), component(header))


def keeps_vendor_hidden(source, header):
    folder = re.match(r"(.*/)(?:nvidia|amd)/", header)
    return not folder or source.startswith(folder[0]) or (
        source in CHOOSERS and source.startswith(folder[1]))


@pytest.fixture(scope="module")
def includes():
    """Each include of one of the project's files, as two paths from the root."""
    sources = [path.relative_to(ROOT).as_posix()
               for top in ("runtime", "dialects", "compiler") for path in (ROOT / top).rglob("*")
               if path.suffix in (".h", ".cpp", ".td")]
    public = {path.partition("/include/")[2]: path for path in sources if "/include/" in path}
    found = []
    for source in sources:
        text = (ROOT / source).read_text()
        for name in re.findall(r'^#?include ["<](.+?)[">]', text, re.MULTILINE):
            if name.startswith(("runtime/", "dialects/", "compiler/")) or name in public:
                found.append((source, public.get(name, name)))
            else:
                beside = (ROOT / source).parent / name
                assert not beside.is_file(), f"{source} must name {name} from the root"
    assert found
    return found


def test_no_include_points_upwards(includes):
    assert [pair for pair in includes if not points_downwards(*pair)] == []


def test_only_the_choosers_include_a_vendors_headers(includes):
    assert [pair for pair in includes if not keeps_vendor_hidden(*pair)] == []


def test_the_rules_refuse_what_they_should():
    assert not points_downwards("runtime/Target.cpp", "compiler/common/Remark.h")
    assert not points_downwards("compiler/codegen/Isa.h", "compiler/backend/Backend.h")
    ptx = "compiler/codegen/nvidia/Ptx.h"
    assert not keeps_vendor_hidden("compiler/codegen/scalar/Math.cpp", ptx)
    assert not keeps_vendor_hidden("compiler/codegen/amd/AmdIsa.cpp", ptx)
    assert not keeps_vendor_hidden("compiler/backend/Toolchain.cpp", ptx)
