#!/usr/bin/env python3
"""The kit's command. A bundle has it under the name `hardware`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    sys.dont_write_bytecode = True
    # The benchmark's modules import each other by their bare names.
    sys.path.append(str(folder / "bench"))

    from kit.main import main

    sys.exit(main(folder))
