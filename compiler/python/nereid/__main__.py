"""Runs the `nereid` command that belongs to this package."""

import os
import sys
from pathlib import Path


def main() -> None:
    # The command lies inside the package in a wheel, and in bin/ in a build or an installation.
    package = Path(__file__).resolve().parent
    for folder in (package, *(parent / "bin" for parent in package.parents[1:4:2])):
        if (command := folder / "nereid").is_file():
            os.execv(command, ["nereid", *sys.argv[1:]])
    sys.exit("nereid: the command was not installed with this package")


if __name__ == "__main__":
    main()
