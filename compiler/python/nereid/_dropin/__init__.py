"""Puts Nereid behind Triton's host code. docs/drop-in.md is the guide.

Triton goes on binding arguments, specialising, tuning and caching. Only `triton.compile` is replaced,
by one that gives a kernel which Nereid launches. Nothing here imports Triton before the program does.
"""

import atexit
import os
from pathlib import Path

from .patches import Patches
from .session import Session, Settings, Summary

_VARIABLE = "NEREID_INSTALL"
_SITE = str(Path(__file__).resolve().parent / "site")

_inherited = Settings()
_current: Session | None = None
_latest: Session | None = None


def install(
    *,
    target: str | None = None,
    strict: bool | None = None,
    compare: bool | None = None,
    record: str | os.PathLike[str] | None = None,
) -> None:
    """From now on Nereid compiles every Triton kernel of this process and of those that it starts.

    `target` simulates that chip, for CPU tensors. `strict` raises an error where a kernel would run
    under Triton. `compare` runs each distinct launch under both. `record` names a file for the variants
    that are used. What is not given stays as `nereid-python` set it.
    """
    global _current, _latest
    given = {"target": target, "strict": strict, "compare": compare, "record": record}
    settings = _inherited.changed({k: v for k, v in given.items() if v is not None})
    if _current and _current.settings == settings:
        return
    session = Session(settings)
    uninstall()
    _current = _latest = session
    for name, value in environment(settings).items():
        session.patches.item(os.environ, name, value)
    try:
        _patch(session, session.patches)
    except BaseException:
        uninstall()
        raise


def uninstall() -> None:
    """Gives the launches back to Triton, and reports as the end of the process would."""
    global _current
    session, _current = _current, None
    if session:
        session.close()
        session.patches.undo()


def summary() -> Summary:
    """What has happened in this process since the latest `install`."""
    return _latest.summary if _latest else Summary()


def environment(settings: Settings) -> dict[str, str]:
    """The variables under which a new Python process installs Nereid as it starts."""
    return {
        _VARIABLE: settings.to_text(),
        "PYTHONPATH": with_site(os.environ.get("PYTHONPATH", "")),
    }


def with_site(path: str) -> str:
    """A PYTHONPATH that starts with the folder of the `sitecustomize` that installs Nereid."""
    others = (folder for folder in path.split(os.pathsep) if folder and folder != _SITE)
    return os.pathsep.join([_SITE, *others])


def install_from_environment() -> None:
    global _inherited
    if text := os.environ.pop(_VARIABLE, None):  # `install` sets it for as long as it holds
        _inherited = Settings.from_text(text)
        install()


def _patch(session: Session, patches: Patches) -> None:
    def patch_triton() -> None:
        from . import origins, simulated, triton_seam

        triton_seam.patch(session)
        if session.recorder:
            origins.patch(patches)
        if session.device:
            simulated.patch(session.device, patches)

    def patch_inductor() -> None:
        from . import inductor

        inductor.patch(session)

    patches.when_imported("triton", patch_triton)
    patches.when_imported("torch._inductor.config", patch_inductor)


@atexit.register
def _close() -> None:
    if _current:
        _current.close()
