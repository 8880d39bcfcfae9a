"""Finds the outside sources of a build, for Meson and for the scripts.

usage: locate.py NAME
It prints one folder a line, and nothing if there is none.

cuda12, cuda13            a toolkit's root, or the cache's copy of its headers
cuda12-pip, cuda13-pip    the include folders of NVIDIA's packages in this Python
nvml                      the folder of nvml.h
yyjson                    the folder of yyjson's source, which must be unchanged
zlib                      a folder with the headers and the static library of zlib
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
from pathlib import Path

# CUDA 12 spreads its headers over two packages. CUDA 13's share a folder.
CUDA_PACKAGES = {
    "12": {"cuda_runtime": "cuda.h", "cuda_nvcc": "crt/host_config.h"},
    "13": {"cu13": "crt/host_config.h"},
}
# The files in the version of the yyjson package that pyproject.toml names.
YYJSON_SHA256 = {
    "yyjson.c": "26e50ca6a9a08d88b15ed7a47c144e29766216d134cad3a016de6163c5bb224d",
    "yyjson.h": "1d63b4e449f5b24116afab40b8f1b79f2703d5905aa8ab4ca46c97b7e513ba04",
}


def cache() -> Path:
    """The same folder as in setup.sh."""
    parent = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("VRAMPOOL_CACHE") or Path(parent) / "vrampool")


def packages() -> list[Path]:
    return [Path(entry) for entry in sys.path if entry]


def toolkits() -> list[Path]:
    named = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    nvcc = shutil.which("nvcc")
    return [
        *(Path(root) for root in named if root),
        *([Path(nvcc).parent.parent] if nvcc else []),
        Path("/usr/local/cuda"),
        *sorted(Path("/usr/local").glob("cuda-*")),
        Path("/opt/cuda"),
    ]


def find(roots: list[Path], folder: str, file: str) -> list[Path]:
    return [root / folder for root in roots if (root / folder / file).is_file()][:1]


def has_cuda_headers(root: Path, major: str) -> bool:
    header = root / "include/cuda.h"
    if not header.is_file() or not (root / "include/crt/host_config.h").is_file():
        return False
    return f"\n#define CUDA_VERSION {major}".encode() in header.read_bytes()


def cuda_root(major: str) -> list[Path]:
    roots = [*toolkits(), cache() / f"cuda-{major}"]
    return [root for root in roots if has_cuda_headers(root, major)][:1]


def cuda_packages(major: str) -> list[Path]:
    found = [
        folder
        for package, header in CUDA_PACKAGES[major].items()
        for folder in find(packages(), f"nvidia/{package}/include", header)
    ]
    return found if len(found) == len(CUDA_PACKAGES[major]) else []


def yyjson() -> list[Path]:
    found = find([cache(), *packages()], "yyjson", "yyjson.c")
    for folder in found:
        for name, expected in YYJSON_SHA256.items():
            path = folder / name
            content = path.read_bytes() if path.is_file() else b""
            if hashlib.sha256(content).hexdigest() != expected:
                sys.exit(
                    f"{path} does not have the recorded SHA-256 hash."
                    f" Remove {folder}, or name a source with -Dyyjson_root."
                )
    return found


def locate(name: str) -> list[Path]:
    if name == "yyjson":
        return yyjson()
    if name == "zlib":
        return find([cache() / "zlib", *packages()], "cmeel.prefix", "include/zlib.h")
    if name == "nvml":
        return find([*toolkits(), cache() / "nvml"], "include", "nvml.h")
    cuda = re.fullmatch(r"cuda(12|13)(-pip)?", name)
    if not cuda:
        sys.exit(__doc__)
    return cuda_packages(cuda[1]) if cuda[2] else cuda_root(cuda[1])


if __name__ == "__main__":
    for path in locate(" ".join(sys.argv[1:])):
        print(path)
