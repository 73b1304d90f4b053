"""Counts the instructions that NVIDIA's assembler makes of a kernel, for offline.py.

The waves of a block may run different loops, and one thread may issue the products of all. So the figure is for a whole
block: each role's main loop counts once for each of its waves, and a part that only one thread enters counts once.
"""

import re
import subprocess
import tempfile
from pathlib import Path

MATRIX = re.compile(r"UTC\w*MMA|[HIQO]MMA")
LONE = re.compile(r"UTC\w*MMA|UTMALDG")
ROLES = {  # what marks a role's loop, tried in this order
    "computing": re.compile(r"BAR\b|LDTM|[HIQO]MMA"),
    "issuing": re.compile(r"UTC\w*MMA"),
    "gathering": re.compile(r"LDGSTS"),
    "loading": re.compile(r"UTMALDG"),
}
STORE = re.compile(r"STG|UTMASTG")


def assemble(ptx: str, target: str) -> tuple[str, str]:
    """The disassembly, with no loop unrolled, and the log of the code as it would run."""
    from triton import knobs

    def run(*words: object) -> subprocess.CompletedProcess:
        return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True)

    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        logs = []
        for pragma in "", '\n.pragma "nounroll";':
            source.write_text(ptx.replace(".address_size 64", ".address_size 64" + pragma))
            logs.append(run(knobs.nvidia.ptxas_blackwell.path, "-v", "--gpu-name", target, source, "-o", cubin).stderr)
        return run(knobs.nvidia.nvdisasm.path, "-c", cubin).stdout, logs[0]


def parse(sass: str) -> tuple[list[str], list[tuple[int, int]]]:
    """The opcodes, and each branch as its own position and its target's."""
    labels, opcodes, branches = {}, [], []
    for line in sass.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(opcodes)
        elif code := re.match(r"\s+/\*\w+\*/\s+(@\S+ )?([A-Z]\S*)(?:.*`\((\.L_x_\d+)\))?", line):
            # A wait that has to be repeated is moved to the end, and jumps back from there.
            returns = not code[1] and any("TRYWAIT" in opcode for opcode in opcodes[-3:])
            if code[2].startswith("BRA") and code[3] and not returns:
                branches.append((len(opcodes), code[3]))
            if not code[2].startswith("NOP"):
                opcodes.append(code[2])
    return opcodes, [(place, labels[label]) for place, label in branches]


def figures(ptx: str, target: str, waves: int, step: int | None) -> dict[str, float]:
    """`step` is the multiply-adds of one iteration of the main loop, if there is one."""
    sass, log = assemble(ptx, target)
    opcodes, branches = parse(sass)

    def count(pattern: re.Pattern, span: range) -> int:
        return sum(bool(pattern.match(opcodes[place])) for place in span)

    def role_of(span: range) -> str | None:
        return next((role for role, marker in ROLES.items() if count(marker, span)), None)

    def cost(loop: range) -> int:
        skipped = (range(start + 1, end) for start, end in branches if start in loop and start < end <= loop.stop)
        lone = {place for span in skipped if count(LONE, span) and role_of(span) in ("issuing", "loading") for place in span}
        width = {"computing": waves, "gathering": 4}.get(role_of(loop), 1)
        return sum(1 if place in lone else width for place in loop if not MATRIX.match(opcodes[place]))

    loops = [loop for start, end in branches if role_of(loop := range(end, start + 1)) and not count(STORE, loop)]
    loops = [loop for loop in loops if not any(other.start > loop.start and other.stop < loop.stop for other in loops)]
    main = (min(own, key=lambda loop: (-count(MATRIX, loop), len(loop)))
            for role in ROLES if (own := [loop for loop in loops if role_of(loop) == role]))
    return {"overhead": sum(map(cost, main)) / (step / 16**3) if step else len(opcodes),
            "matrix": count(MATRIX, range(len(opcodes))),
            "tcgen05": ptx.count("tcgen05.mma"),
            "spilled": int(re.search(r"(\d+) bytes spill stores", log)[1])}
