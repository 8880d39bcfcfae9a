"""Prints a C header with each file as a string, named after the file."""

import sys
from pathlib import Path

BYTES_A_LINE = 24


def declaration(path: Path) -> str:
    # An array, since C compilers need not take a string literal this long.
    numbers = [str(byte) for byte in path.read_bytes() + b"\0"]
    lines = [
        ",".join(numbers[start : start + BYTES_A_LINE])
        for start in range(0, len(numbers), BYTES_A_LINE)
    ]
    name = path.name.replace(".", "_")
    return f"static const unsigned char {name}[] = {{\n" + ",\n".join(lines) + "\n};"


if __name__ == "__main__":
    print("#pragma once")
    for argument in sys.argv[1:]:
        print(declaration(Path(argument)))
