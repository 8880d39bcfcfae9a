"""Tells Meson where pip or scripts/build has put outside sources.

usage: locate.py yyjson|cuda12|cuda13
It prints one folder a line, and nothing if there is none.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

# CUDA 12 spreads its headers over two packages. CUDA 13's share a folder.
CUDA_FOLDERS = {
    "cuda12": {"cuda_runtime": "cuda.h", "cuda_nvcc": "crt/host_config.h"},
    "cuda13": {"cu13": "crt/host_config.h"},
}


def cache() -> Path:
    """The same folder as in setup.sh."""
    parent = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("VRAMPOOL_CACHE") or Path(parent) / "vrampool")


def find(roots: list[Path], folder: str, file: str) -> list[Path]:
    return [root / folder for root in roots if (root / folder / file).is_file()][:1]


def locate(name: str) -> list[Path]:
    packages = [Path(entry) for entry in sys.path if entry]
    if name == "yyjson":
        return find([cache(), *packages], "yyjson", "yyjson.c")
    found = [
        folder
        for package, header in CUDA_FOLDERS[name].items()
        for folder in find(packages, f"nvidia/{package}/include", header)
    ]
    return found if len(found) == len(CUDA_FOLDERS[name]) else []


if __name__ == "__main__":
    for path in locate(sys.argv[1]):
        print(path)
