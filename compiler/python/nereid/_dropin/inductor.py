"""What `torch.compile` needs beyond Triton's seam."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from . import with_site
from .session import Session

_RUNTIME = "torch._inductor.runtime"
_STARTERS = ("torch._inductor.compile_worker.subproc_pool", "torch._inductor.autotune_process")
# Values that PyTorch computes once, from Triton's key or from its driver.
_MEMOS = {
    "torch.utils._triton": ("triton_hash_with_backend", "triton_backend", "has_triton"),
    "torch._inductor.codecache": ("triton_key", "CacheBase.get_system"),
    f"{_RUNTIME}.caching.context": ("_RuntimeContext.triton_version_hash",),
}


def patch(session: Session) -> None:
    patches, config = session.patches, sys.modules["torch._inductor.config"]
    patches.on_undo(_start_afresh)
    if session.device:
        patches.attribute(config, "cpu_backend", "triton")
        patches.attribute(config, "benchmark_epilogue_fusion", False)  # its harness needs a GPU
        patches.when_imported(f"{_RUNTIME}.benchmarking", lambda: _patch_timer(session))
    if session.settings.compare:  # a worker keeps the function that Triton would need
        patches.attribute(config, "compile_threads", 1)
    patches.when_imported(f"{_RUNTIME}.triton_compat", lambda: _patch_key(session))
    patches.when_imported(f"{_RUNTIME}.triton_heuristics", lambda: _patch_tuner(session))
    for name in _STARTERS:
        patches.when_imported(name, partial(_patch_starter, session, name))
    _start_afresh()


def _start_afresh() -> None:
    """Drops the graphs, keys and workers that belong to the other compiler."""
    for name, memos in _MEMOS.items():
        for memo in memos:
            found: Any = sys.modules.get(name)
            for part in memo.split("."):
                found = getattr(found, part, None)
            getattr(found, "cache_clear", getattr(found, "clear", tuple))()
    if workers := getattr(
        sys.modules.get("torch._inductor.async_compile"), "shutdown_compile_workers", None
    ):
        workers()
        sys.modules["torch._inductor.utils"].clear_caches()
        sys.modules["torch"].compiler.reset()


def _patch_starter(session: Session, name: str) -> None:
    """Inductor gives its workers a PYTHONPATH of its own making."""
    make: Callable[[], dict[str, str]] = sys.modules[name].python_subprocess_env

    def make_with_site() -> dict[str, str]:
        variables = make()
        return variables | {"PYTHONPATH": with_site(variables["PYTHONPATH"])}

    session.patches.attribute(sys.modules[name], "python_subprocess_env", make_with_site)


def _patch_key(session: Session) -> None:
    if "triton" in sys.modules:
        from .triton_seam import salt_key

        salt_key(session, sys.modules[f"{_RUNTIME}.triton_compat"])


def _patch_timer(session: Session) -> None:
    from .simulated import run_once

    timer = sys.modules[f"{_RUNTIME}.benchmarking"].Benchmarker
    session.patches.attribute(timer, "benchmark_cpu", lambda _, call, **__: run_once(call))


def _patch_tuner(session: Session) -> None:
    if "triton" not in sys.modules:
        return
    from torch._inductor.compile_worker.utils import in_toplevel_process

    from .kernels import Left, Taken
    from .triton_seam import Caller, caller

    module = sys.modules[f"{_RUNTIME}.triton_heuristics"]
    restore: Callable[[Any, Any], None] = module.TritonCompileResult.__setstate__
    precompile: Callable[..., Any] = module.CachingAutotuner._precompile_config

    def restore_class(result: Any, state: Any) -> None:
        """Inductor makes a plain kernel of whatever a worker sends."""
        restore(result, state)
        if "variant" in vars(result.kernel):
            result.kernel.__class__ = Taken
        elif "reason" in vars(result.kernel):
            result.kernel.__class__ = Left

    def precompile_telling(tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        reason = "Inductor's C++ wrapper launches the binary by Triton's conventions"
        needs_triton = reason if tuner.inductor_meta.get("store_cubin") else ""
        token = caller.set(Caller(needs_triton, loads_now=in_toplevel_process()))
        try:
            return precompile(tuner, *arguments, **keywords)
        finally:
            caller.reset(token)

    session.patches.attribute(module.TritonCompileResult, "__setstate__", restore_class)
    session.patches.attribute(module.CachingAutotuner, "_precompile_config", precompile_telling)
