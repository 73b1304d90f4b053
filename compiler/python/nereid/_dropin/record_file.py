"""A record on disk, which several threads and processes may change."""

import contextlib
import fcntl
import json
import os
import stat
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from .. import _native
from .._records import Error

_VERSION = 1
_TOO_LONG = 2**28 + 1  # for the reader, which says so
_TALL = ("variants", "launches", "sources", "modules", "lines")  # an item a line, in this order


class RecordFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self._bytes: bytes | None = None  # what the next two stand for
        self._kernels: list[dict[str, Any]] = []
        self._texts: dict[str, str] = {}

    @contextlib.contextmanager
    def edit(self) -> Iterator[list[dict[str, Any]]]:
        """Gives the kernels, and then replaces the file atomically. Any file that is neither empty
        nor a sound record is an error, and stays as it is."""
        path = os.path.realpath(self._path)
        try:
            with _locked(path) as file:
                before = file.read(min(os.fstat(file.fileno()).st_size, _TOO_LONG))
                known, self._bytes = self._bytes, None
                if before != known:
                    self._kernels, self._texts = self._parse(before), {}
                yield self._kernels
                after = self._print()
                if after != before:
                    _replace(path, after, stat.S_IMODE(os.fstat(file.fileno()).st_mode))
                self._bytes = after
        except OSError as cause:
            raise Error(f"cannot record in '{self._path}': {cause.strerror or cause}") from None

    def touch(self, kernel: dict[str, Any]) -> None:
        """Says that an edit changes this kernel."""
        self._texts.pop(kernel["name"], None)

    def _parse(self, text: bytes) -> list[dict[str, Any]]:
        if not text:
            return []
        try:
            _native.check_record(os.fsencode(self._path))
            return list(json.loads(text)["kernels"])
        except Error as fault:
            message = str(fault)
        except json.JSONDecodeError as fault:
            message = f"{self._path}:{fault.lineno}:{fault.colno}: error: the record is damaged"
        raise Error(f"{message}\nnote: the file is left as it is; record in another, or delete it")

    def _print(self) -> bytes:
        for kernel in self._kernels:
            if kernel["name"] not in self._texts:
                self._texts[kernel["name"]] = _spell(kernel, "    ")
        kernels = ",".join(f"\n    {self._texts[kernel['name']]}" for kernel in self._kernels)
        head = f'{{\n  "format": "nereid-record",\n  "version": {_VERSION},\n  "kernels": ['
        return f"{head}{kernels}\n  ]\n}}\n".encode(errors="replace")


@contextlib.contextmanager
def _locked(path: str) -> Iterator[BinaryIO]:
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError("it is not a regular file")
    while True:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                # The writer that held the lock before may have put another file in its place.
                if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                    yield file
                    return
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # a forked child may hold the descriptor too


def _replace(path: str, contents: bytes, mode: int) -> None:
    descriptor, temporary = tempfile.mkstemp(prefix=".nereid-", dir=os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            file.write(contents)
            os.fchmod(descriptor, mode)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _spell(value: Any, margin: str) -> str:
    """An object that holds a tall list has a line for each field, and leaves out empty ones."""
    if not isinstance(value, dict) or not any(key in value for key in _TALL):
        return json.dumps(value, ensure_ascii=False)
    inner = margin + "  "
    fields = [
        f"{json.dumps(key)}: {json.dumps(item, ensure_ascii=False)}"
        for key, item in value.items()
        if key not in _TALL and item not in ([], {})
    ]
    for key in filter(value.__contains__, _TALL):
        items = ",".join(f"\n{inner}  {_spell(item, inner + '  ')}" for item in value[key])
        fields.append(f'"{key}": [{items}\n{inner}]')
    return "{" + ",".join(f"\n{inner}{field}" for field in fields) + f"\n{margin}}}"
