"""The command line."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

USAGE_STATUS = 64
# With the start and the last kill, that is under 8 minutes.
DEADLINE_S = 465
FRAMEWORKS = {"torch": "PyTorch", "jax": "JAX", "cupy": "CuPy"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(USAGE_STATUS, f"{self.prog}: {message}. See --help.\n")


def program(text: str) -> str:
    found = shutil.which(text)
    if not found:
        raise argparse.ArgumentTypeError(f"'{text}' is not a program")
    # Following a link would leave the virtual environment.
    return os.path.abspath(found)


def seconds(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 24 * 3600:
        raise argparse.ArgumentTypeError(f"'{text}' is not from 1 to 86400 seconds")
    return int(text)


def filled(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return text


def parse(part_names: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="hardware",
        description="Checks what only a real card can confirm, with no network.",
        epilog="In a checkout, 'scripts/hardware --bundle FOLDER' makes a kit to "
        "take to another machine, where FOLDER/hardware has these options.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--out",
        type=filled,
        default="hardware-report",
        metavar="FOLDER",
        help="where hardware.json and hardware.md go; default %(default)s",
    )
    parser.add_argument(
        "--simulate",
        type=filled,
        metavar="SIZES",
        help="use simulated cards, such as 24G",
    )
    parser.add_argument(
        "--only",
        type=lambda text: text.split(","),
        default=part_names,
        metavar="PART,...",
        help=f"the parts to run, of {', '.join(part_names)}",
    )
    parser.add_argument(
        "--deadline",
        type=seconds,
        default=DEADLINE_S,
        metavar="SECONDS",
        help="for the whole run; default %(default)s; a longer one stretches each "
        "part's limit in proportion",
    )
    for module, name in FRAMEWORKS.items():
        parser.add_argument(
            f"--{module}",
            type=program,
            default=sys.executable,
            metavar="PYTHON",
            help=f"the Python that has {name}; default this one",
        )
    # scripts/hardware passes this before it builds anything.
    parser.add_argument("--check-only", action="store_true", help=argparse.SUPPRESS)

    arguments = parser.parse_args()
    for name in arguments.only:
        if name not in part_names:
            parser.error(f"'{name}' is not one of the parts: {', '.join(part_names)}")
    arguments.out = Path(arguments.out)
    return arguments
