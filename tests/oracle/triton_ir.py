"""Compiles kernels with whichever Triton is on the path, as far as LLVM IR, with no GPU.

It reads one request a line, in JSON, and answers each with a line.
"""

import importlib
import json
import sys
import traceback

from triton import knobs
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import ASTSource, make_backend
from triton.experimental.gluon._runtime import GluonASTSource


def to_llvm(kernel, types, constants, target, options):
    file, name = kernel.split(":")
    function = getattr(importlib.import_module(file), name)
    is_amd = target.startswith("gfx")
    gpu = (GPUTarget("hip", target, 64 if target.startswith("gfx9") else 32) if is_amd
           else GPUTarget("cuda", int(target[3:-1]), 32))
    hints = {(index,): [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * (is_amd and name[0] == "*")
             for index, name in enumerate(types) if name[0] in "*i"}
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    source = (GluonASTSource if function.is_gluon() else ASTSource)(function, signature, constants, hints)

    # Nereid loads straight to LDS on these chips. Triton 3.6 does so only if it is asked.
    knobs.amd.use_async_copy = target in ("gfx950", "gfx1250")
    backend = make_backend(gpu)
    parsed = backend.parse_options(options)
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    module = source.make_ir(gpu, parsed, backend.get_codegen_implementation(parsed), backend.get_module_map(), context)
    stages = {}
    backend.add_stages(stages, parsed, source.language)
    facts = {"target": gpu, **parsed.__dict__}
    for stage, lower in stages.items():
        module = lower(module, facts)
        if stage == "llir":
            break
    return {"ir": module, "threads": facts["num_warps"] * gpu.warp_size, "shared": facts["shared"],
            "maps": facts.get("tensordesc_meta")}


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            answer = to_llvm(**json.loads(line))
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), flush=True)
