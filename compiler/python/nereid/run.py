"""`nereid-python`: Python, with Nereid behind Triton in it and in its children."""

import argparse
import os
import sys

from ._dropin import environment
from ._dropin.session import Session, Settings
from ._records import Error


def main() -> None:
    parser = argparse.ArgumentParser(
        "nereid-python",
        usage="%(prog)s [OPTION...] SCRIPT|-m MODULE [ARGUMENT...]",
        description="Runs Python, and has Nereid compile every Triton kernel.",
        allow_abbrev=False,
    )
    parser.add_argument("--target", metavar="T", help="simulate this chip, for CPU tensors")
    parser.add_argument("--record", metavar="FILE", help="write the variants that are used")
    parser.add_argument("--strict", action="store_true", help="never run a kernel under Triton")
    parser.add_argument("--compare", action="store_true", help="check and time against Triton")
    # Python's own words begin at the first that is none of these options, or a value of one.
    words, own = sys.argv[1:], 0
    while own < len(words) and (words[own].startswith("--") or words[own] == "-h"):
        own += 2 if words[own] in ("--target", "--record") else 1
    options = parser.parse_args(words[:own])
    if not words[own:]:
        parser.error("give a script, or -m and a module")
    try:
        settings = Settings().changed(vars(options))
        Session(settings)  # Python would only warn of an error in its start-up, and go on.
    except Error as error:
        sys.exit(f"nereid-python: error: {error}")
    command = [sys.executable, *words[own:]]
    os.execve(sys.executable, command, {**os.environ, **environment(settings)})


if __name__ == "__main__":
    main()
