"""What the library reports. The fields follow the structures of <nereid/nereid.h>."""

from typing import Any, NamedTuple


class Error(Exception):
    """Any failure. `kind` is "input", "resources" (it does not fit), "device" or "internal"."""

    def __init__(self, message: str, kind: int = 0) -> None:
        super().__init__(message)
        self.kind = ("input", "resources", "device", "internal")[kind]


class UnknownName(Error, AttributeError):
    """A module has no such jit function. `hasattr` and `getattr` with a default understand it."""


class CompileWarning(UserWarning):
    """A kernel was compiled, but not quite as asked: with fewer stages, for example."""


class Remark(NamedTuple):
    kind: str  # "applied", "missed" or "warning"
    file: str
    line: int
    column: int
    message: str
    rendered: str


class CompileEvent(NamedTuple):
    cause: str  # "launch", "guard", "tuning", "prepare" or "request"
    reason: str
    kernel: str
    signature: str
    target: str
    num_warps: int
    num_stages: int
    from_cache: bool
    milliseconds: float
    remarks: list[Remark]


class TuningEvent(NamedTuple):
    kind: str  # "timed", "dropped", "chosen" or "recalled"
    kernel: str
    configuration: str
    number: int
    total: int
    milliseconds: float
    reason: str


class Resources(NamedTuple):
    threads: int
    wave_size: int
    shared_bytes: int
    registers: int | None
    spill_bytes: int | None
    programs_per_unit: int
    occupancy: float
    limited_by: str
    matrix_instructions: list[str]
    guards: list[str]
    assembler_notes: list[str]
    merged: list["Resources"]  # the kernels in which a block runs several programs


class Device(NamedTuple):
    platform: str  # "cuda" or "hip"
    ordinal: int
    name: str
    target: str
    wave_size: int
    compute_units: int
    memory_bytes: int
    shared_bytes: int
    driver_version: str


def read_remarks(rows: list[tuple[Any, ...]]) -> list[Remark]:
    return [Remark(("applied", "missed", "warning")[kind], *rest) for kind, *rest in rows]


def read_compile_event(cause: int, *fields: Any) -> CompileEvent:
    name = ("launch", "guard", "tuning", "prepare", "request")[cause]
    return CompileEvent._make((name, *fields[:-1], read_remarks(fields[-1])))


def read_tuning_event(kind: int, *fields: Any) -> TuningEvent:
    return TuningEvent(("timed", "dropped", "chosen", "recalled")[kind], *fields)
