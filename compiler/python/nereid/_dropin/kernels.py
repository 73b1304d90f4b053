"""What `triton.compile` returns: a kernel of Nereid's, or one that had to be left to Triton."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from triton import knobs
from triton.compiler.compiler import CompiledKernel
from triton.runtime.driver import driver
from triton.runtime.errors import OutOfResources
from triton.tools.disasm import get_sass

from .._records import Error
from . import comparing, launches
from .session import Session
from .translation import PLAIN, DescriptorOptions
from .variant import LEADING, Variant, read_descriptors

Launcher = Callable[..., None]


class Stages(Mapping[str, str | bytes]):
    """A kernel's `asm`. Each stage is made when it is first read."""

    _TEXTS: ClassVar = {"ttir": "tile", "ttgir": "wave", "llir": "llvm"}

    def __init__(self, variant: Variant) -> None:
        self._code = variant.code
        is_amd = variant.code.target.startswith("gfx")
        self._names = [*self._TEXTS, *(("amdgcn", "hsaco") if is_amd else ("ptx", "cubin"))]

    def __getitem__(self, name: str) -> str | bytes:
        if name == "sass" and "cubin" in self._names:
            return str(get_sass(self["cubin"]))
        if name not in self._names:
            raise KeyError(name)
        stage: Any = self._TEXTS.get(name, "asm")
        return self._code.binary() if name == self._names[-1] else self._code.text(stage)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Taken(CompiledKernel):
    """Inductor pickles its `__dict__`, so that holds nothing of this process until it is loaded."""

    session: ClassVar[Session]  # the latest
    compile_with_triton: ClassVar[Callable[..., Any]]
    n_max_threads = 1024

    def __init__(self, source: Any, variant: Variant, metadata: Any, packed: Any) -> None:
        self.src, self.variant = source, variant
        self.metadata, self.packed_metadata = metadata, packed
        self.name, self.hash = metadata.name, metadata.hash
        self.metadata_group: dict[str, str] = {}
        self.module: Variant | None = None
        self.function = None
        self._run: Launcher | None = None

    def __del__(self) -> None:
        """The code goes with the variant, and not through Triton's driver."""

    close = __del__

    @property
    def asm(self) -> Stages:
        return Stages(self.variant)

    @property
    def kernel(self) -> bytes:
        return self.variant.code.binary()

    @property
    def n_regs(self) -> int:
        return self.variant.usage[0]

    @property
    def n_spills(self) -> int:
        return self.variant.usage[1] // 4

    @cached_property
    def twin(self) -> Any:
        """The same request, compiled by Triton."""
        options = self.metadata._asdict()
        return Taken.compile_with_triton(self.src, self.metadata.target, options)

    def launch_metadata(self, grid: Any, stream: Any, *arguments: Any) -> Any:
        hooks = knobs.runtime
        if getattr(hooks.launch_enter_hook, "calls", hooks.launch_enter_hook) or getattr(
            hooks.launch_exit_hook, "calls", hooks.launch_exit_hook
        ):
            return super().launch_metadata(grid, stream, *arguments)
        return None

    def _init_handles(self) -> None:
        if self.module is not None:
            return
        session, variant = self.session, self.variant
        run = self._load(variant, session)
        if count := sum(each.rank > 0 for each in variant.recipe.passed):
            run = self._by_descriptors({(PLAIN,) * count: run}, session)
        session.summary.compiled.add(self.src.fn._fn_name)
        self._run, self.module = run, variant

    def run_twin(self, *given: Any) -> None:
        twin = self.twin
        twin.run(*given[:4], twin.function, twin.packed_metadata, *given[6:])

    def _load(self, variant: Variant, session: Session) -> Launcher:
        run = variant.load(driver.active.get_current_device())
        session.variants.add(variant)
        is_observed = session.settings.compare or session.recorder
        return self._observed(variant, run, session) if is_observed else run

    def _by_descriptors(
        self, runs: dict[DescriptorOptions, Launcher], session: Session
    ) -> Launcher:
        """Triton gives descriptors with any options to one kernel, but they are part of our code."""
        recipe = self.variant.recipe
        kept: list[Variant] = []  # the session holds them only weakly

        def run_suited(*given: Any) -> None:
            options = read_descriptors(recipe.passed, given[LEADING:])
            if options not in runs:
                kept.append(variant := Variant(replace(recipe, descriptors=options)))
                runs[options] = self._load(variant, session)
            runs[options](*given)

        return run_suited

    def _observed(self, variant: Variant, run: Launcher, session: Session) -> Launcher:
        comparer = comparing.Comparer(self, run, session.summary.comparisons)

        def run_observed(*given: Any) -> None:
            launch = launches.describe(self.src, variant, given[:3], given[LEADING:])
            if launch and session.is_open and session.settings.compare:
                comparer.note(given[:3], given[3], given[LEADING:])
            run(*given)
            if launch and session.is_open and session.recorder:
                session.recorder.note(launch)

        return run_observed


class Left(CompiledKernel):
    """Triton's own kernel, which tells the session when it is about to run."""

    reason: str

    def _init_handles(self) -> None:
        if self.module is not None:
            return
        limits = driver.active.utils.get_device_properties(driver.active.get_current_device())
        # One that does not fit is refused as Triton would refuse it.
        if (threads := self.metadata.num_warps * limits["warpSize"]) > Taken.n_max_threads:
            raise OutOfResources(threads, Taken.n_max_threads, "threads")
        if self.metadata.shared <= limits["max_shared_mem"]:
            name = self.src.fn._fn_name if hasattr(self.src, "fn") else self.name
            _leave_to_triton(Taken.session, name, self.reason)
        super()._init_handles()


def _leave_to_triton(session: Session, name: str, reason: str) -> None:
    if session.is_open and (session.settings.strict or session.device):
        why = "the simulator cannot run" if session.device else "strict forbids"
        raise Error(f"{reason}\nnote: so '{name}' needs Triton's code, which {why}")
    session.summary.refused.setdefault(name, reason)
