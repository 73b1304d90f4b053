"""Replaces `triton.compile`, and keeps apart all that Triton caches."""

import contextlib
import contextvars
import hashlib
import os
import shutil
import sys
from collections import defaultdict, namedtuple
from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any, NamedTuple

import triton
from triton.compiler import compiler
from triton.runtime.driver import driver
from triton.runtime.jit import JITFunction, compute_cache_key

from .. import __version__
from .._records import Error
from .._transcript import Transcript
from .._triton import is_constexpr, is_jit_function
from .._watch import Watch
from .kernels import Left, Taken
from .session import Session
from .translation import Translation, translate_options
from .variant import Recipe, Variant


class Caller(NamedTuple):
    """What `triton.compile` is not told about the use of its result."""

    needs_triton: str = ""  # why the code must be Triton's own
    loads_now: bool = False  # unlike a warm-up or a compile worker


caller = contextvars.ContextVar("caller", default=Caller())  # noqa: B039 (it is immutable)

_compile_with_triton = compiler.compile


def patch(session: Session) -> None:
    patches = session.patches
    Taken.session, Taken.compile_with_triton = session, _compile_with_triton
    for module in (triton, triton.compiler, compiler):
        patches.attribute(module, "compile", _compile)
    patches.attribute(JITFunction, "device_caches", property(_get_caches, _keep_tritons_caches))
    patches.attribute(sys.modules["triton.runtime.jit"], "compute_cache_key", _compute_key)
    for name in ("triton.runtime.cache", "triton.runtime.autotuner"):
        salt_key(session, sys.modules[name])
    # With it the disk cache holds cubins, so compile workers spare their parent the assembling.
    if "NEREID_PTXAS" not in os.environ and (ptxas := shutil.which("ptxas") or _tritons_ptxas()):
        patches.item(os.environ, "NEREID_PTXAS", ptxas)


def salt_key(session: Session, module: Any) -> None:
    """`triton_key` is part of every stored tuning choice, and of PyTorch's compiled graphs."""
    unsalted: Callable[[], str] = getattr(module.triton_key, "unsalted", module.triton_key)

    def triton_key() -> str:
        now = Taken.session
        return unsalted() + (f"-nereid-{__version__}-{now.settings.target}" if now.is_open else "")

    triton_key.unsalted = unsalted  # type: ignore[attr-defined]
    session.patches.attribute(module, "triton_key", triton_key)


def _tritons_ptxas() -> str | None:
    return shutil.which("ptxas", path=os.path.join(triton.__path__[0], "backends/nvidia/bin"))


@wraps(_compile_with_triton)
def _compile(src: Any, target: Any = None, options: Any = None, **others: Any) -> Any:
    session = Taken.session
    if not session.is_open:  # a jit function keeps the `compile` that it first saw
        return _compile_with_triton(src, target, options, **others)
    if target is None or (session.device and target.backend == "cpu"):
        target = driver.active.get_current_target()
    try:
        return _take(session, src, target, options or {})
    except Error as refusal:
        reason = str(refusal)
    # If the fault is the kernel's, this raises what the program expects of Triton.
    kernel = _compile_with_triton(src, target, options, **others)
    kernel.__class__, kernel.reason = Left, reason
    # Under its own hash Inductor would store the binary in a graph, and never ask for it here again.
    kernel.hash = _digest(kernel.hash)
    return kernel


def _take(session: Session, source: Any, target: Any, given: dict[str, Any]) -> Taken:
    if reason := caller.get().needs_triton:
        raise Error(reason)
    if not isinstance(source, compiler.ASTSource):
        raise Error("it is given as IR, and not as Python")
    if source.fn.is_gluon():
        raise Error("it is written in Gluon")
    if target.backend not in ("cuda", "hip"):
        raise Error(f"Nereid has no target for the back end '{target.backend}'")
    backend = compiler.make_backend(target)
    options = backend.parse_options(dict(given))
    keywords = translate_options(options, backend.parse_options({}))
    if options.num_warps == 32:  # Libraries ask for the most that fit, and assume 32 lanes.
        keywords["num_warps"] = Taken.n_max_threads // target.warp_size
    translation = Translation(source)
    recipe = Recipe(
        modules=translation.modules(),
        name=translation.name,
        has_assertions=bool(options.debug),
        entries=tuple(translation.entries),
        options=keywords,
        platform=None if session.device else target.backend,
        architecture=f"sm_{target.arch}" if target.backend == "cuda" else target.arch,
        arguments=tuple(source.signature),
        passed=tuple(translation.passed),
    )
    variant = Variant(recipe, caller.get().loads_now)
    _state_of(source.fn).watch(translation.watch, variant)
    fields = vars(options) | {
        "compiler": "nereid",
        "name": source.name,
        "hash": _digest(repr(recipe)),
        "target": target,
        "shared": variant.shared_bytes,
        "threads": variant.threads,
        "triton_version": triton.__version__,
        "warp_size": target.warp_size,
        **dict.fromkeys(("global_scratch_size", "profile_scratch_size", "tmem_size"), 0),
        **dict.fromkeys(("global_scratch_align", "profile_scratch_align"), 1),
    }
    metadata = _metadata_class(*sorted(fields))(**fields)
    return Taken(source, variant, metadata, backend.pack_metadata(metadata))


def _digest(text: str) -> str:
    return hashlib.sha256(f"nereid {text}".encode()).hexdigest()


@cache
def _metadata_class(*fields: str) -> Any:
    return namedtuple("KernelMetadata", fields)


class _State:
    """What a jit function has compiled in one session."""

    def __init__(self, function: Any = None) -> None:
        self.session = Taken.session if function is not None else None
        self.caches: Any = defaultdict(function.create_binder) if self.session else None
        self.readings: dict[object, tuple[Watch, Variant]] = {}

    def __reduce__(self) -> tuple[type["_State"], tuple[()]]:
        return _State, ()

    def watch(self, watch: Watch, variant: Variant) -> None:
        self.readings = {variant.kernel: (watch, variant)} | self.readings


def _state_of(function: Any) -> _State:
    state: _State | None = function.__dict__.get("_nereid_state")
    if state is None or state.session is not Taken.session:
        state = function._nereid_state = _State(function)
    return state


def _get_caches(function: Any) -> Any:
    """Every launch reads this first. The kernels go if a value that they were made from has changed."""
    state = _state_of(function)
    for watch, variant in state.readings.values():
        if watch.find_change() or variant.is_outdated():
            state.readings = {}
            for kernels, *_ in state.caches.values():
                kernels.clear()
            break
    return state.caches


def _compute_key(
    keys: dict[object, tuple[str, list[Watch]]], specialization: Any, options: object
) -> str:
    """To Triton, passed functions are the same if they differ only in the attributes they read."""
    launch = tuple(specialization), str(options)
    known = keys.get(launch)
    if known and not (known[1] and any(watch.find_change() for watch in known[1])):
        return known[0]
    key: str = compute_cache_key({}, specialization, options)
    watches = []
    for function in _functions_in(specialization):
        with contextlib.suppress(Error):  # then the kernel is left to Triton
            transcript = Transcript(function)
            key += _digest(repr(transcript.modules()))
            watches.append(transcript.watch)
    keys[launch] = key, watches
    return key


def _functions_in(value: Any) -> Iterator[Any]:
    if is_constexpr(value):
        yield from _functions_in(value.value)
    elif isinstance(value, tuple | list):
        for part in value:
            yield from _functions_in(part)
    elif is_jit_function(value):
        yield value


def _keep_tritons_caches(function: Any, caches: Any) -> None:
    function.__dict__["device_caches"] = caches
    function.__dict__.pop("_nereid_state", None)
