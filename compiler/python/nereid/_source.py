"""The text of live functions, and files that hold it at its own lines."""

import ast
import inspect
import itertools
import textwrap
import types
from typing import Any

from ._records import Error
from ._spelling import IMPORTS

Edit = tuple[ast.expr, str]


def _unreadable(function: types.FunctionType, reason: object) -> Error:
    return Error(f"cannot read the source of '{function.__name__}': {reason}")


def edited(source: str, edits: list[Edit]) -> list[str]:
    """The lines of `source` with some expressions replaced. Every line keeps its number."""
    text = source.encode()
    starts = [0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
    for node, new in sorted(edits, key=lambda edit: (-edit[0].lineno, -edit[0].col_offset)):
        begin = starts[node.lineno - 1] + node.col_offset
        end = starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        text = text[:begin] + new.encode() + b"\n" * text.count(b"\n", begin, end) + text[end:]
    return [line.decode() for line in text.splitlines()]


def read_lambda(function: types.FunctionType) -> str:
    """Of the lambdas on the function's line, the smallest whose body holds all of its code."""
    try:
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except (OSError, SyntaxError) as reason:
        raise _unreadable(function, reason) from None
    code = function.__code__
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
    ]
    spans = [span for span in getattr(code, "co_positions", tuple)() if span[3]]
    if len(found) > 1 and spans:
        start = min((line, column) for line, _, column, _ in spans)
        found = [node for node in found if (node.lineno, node.col_offset) <= start]
        found = [
            node for node in found if start < (node.end_lineno or 0, node.end_col_offset or 0)
        ][-1:]
    if len(found) != 1:
        raise _unreadable(function, "give the lambda a line of its own")
    return ast.unparse(found[0])


def read_definition(
    function: types.FunctionType, holder: Any
) -> tuple[list[str], int, str, ast.FunctionDef]:
    """The lines, the number of the first, the text without its margin, and its tree.

    Triton's `holder` has the text as it was at the import, and as any rewriting has left it.
    """
    try:
        if hasattr(holder, "raw_src"):
            source, first = holder.raw_src, holder.starting_line_number
            if not textwrap.dedent("".join(source)).endswith(holder.src):
                source = holder.src.splitlines(keepends=True)
        else:
            source, first = inspect.getsourcelines(function.__code__)
        text = textwrap.dedent("".join(source))
        definition = ast.parse(text).body[0]
    except (OSError, SyntaxError) as reason:
        raise _unreadable(function, reason) from None
    if not isinstance(definition, ast.FunctionDef):
        raise Error(f"'{function.__name__}' is not defined by a def statement")
    return source, first, text, definition


class Sheet:
    """A module. It is empty but for some functions, so messages point at the original file."""

    def __init__(self, name: str, file: str) -> None:
        self.name, self.file = name, file
        self.head = list(IMPORTS)  # simple statements, for the first line
        self.lines: dict[int, str] = {}
        self.tail: list[str] = []
        self.bound: dict[str, tuple[object, bool]] = {}

    def text(self) -> str:
        lines = [self.lines.get(number, "") for number in range(1, max(self.lines, default=1) + 1)]
        head = "; ".join(self.head)
        lines[0] = f"{head}\n{lines[0]}" if lines[0] else head
        return "\n".join([*lines, *self.tail, ""])

    def reserve(self, file: str, first: int, source: list[str]) -> bool:
        """Whether a function can stand on its own lines. Closures of one definition cannot all."""
        if file != self.file or any(n in self.lines for n in range(first, first + len(source))):
            return False
        self.lines.update(enumerate(source, first))
        return True

    def place(self, first: int, lines: list[str], spare: int) -> None:
        """The first `spare` lines have none of their own, and go before `first` if there is room."""
        if first > spare + 1 and all(first - 1 - up not in self.lines for up in range(spare)):
            self.lines.update(enumerate(lines, first - spare))
        else:
            joined = ["\n".join(lines[: spare + 1]), *lines[spare + 1 :]]
            self.lines.update(enumerate(joined, first))
