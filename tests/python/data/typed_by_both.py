"""Prints, as JSON, the type of each expression under Triton's front end and as a live function.

    python typed_by_both.py FOLDER < cases.json     a list of [expression, type of x, type of y]
"""

import contextlib
import importlib
import io
import json
import re
import sys
from pathlib import Path

import nereid
import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

HEAD = """import triton
import triton.language as tl
@triton.jit
def three():
    return 3
@triton.jit
def one_or_two(flag):
    if flag:
        return 1
    return 2
@triton.jit
def plus_declared(x):
    n: tl.constexpr
    n = 4
    return x + n
"""
KERNEL = """@triton.jit
def case{}(xs, ys):
    i = tl.arange(0, 16)
    x, y = tl.load(xs + i), tl.load(ys + i)
    result = {}
    tl.static_print(result.dtype.name)
"""
TARGET = GPUTarget("cuda", 90, 32)


def by_triton(kernel: object, x: str, y: str) -> str:
    backend, context = make_backend(TARGET), ir.context()
    options = backend.parse_options({})
    ir.load_dialects(context)
    backend.load_dialects(context)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            ASTSource(kernel, {"xs": f"*{x}", "ys": f"*{y}"}).make_ir(
                TARGET, options, backend.get_codegen_implementation(options), backend.get_module_map(), context)
    except (triton.CompilationError, RuntimeError):
        return "error"
    return printed.getvalue().strip()


def by_nereid(kernel: object, x: str, y: str) -> str:
    try:
        remarks = nereid.jit(kernel, on_compile=id).compile(f"*{x}, *{y}", "sm_90a").remarks()
    except nereid.Error:
        return "error"
    return next(remark.message for remark in remarks if re.fullmatch(r"\w+", remark.message))


def main() -> None:
    cases = json.load(sys.stdin)
    Path(sys.argv[1], "cases.py").write_text(HEAD + "".join(KERNEL.format(n, case[0]) for n, case in enumerate(cases)))
    sys.path.insert(0, sys.argv[1])
    module = importlib.import_module("cases")
    kernels = [(getattr(module, f"case{n}"), x, y) for n, (_, x, y) in enumerate(cases)]
    json.dump([triton.__version__, [(by_triton(*each), by_nereid(*each)) for each in kernels]], sys.stdout)


if __name__ == "__main__":
    main()
