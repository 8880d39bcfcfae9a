"""Checks that each layer of the library uses only those below it.

usage: layers.py BUILD_FOLDER

It reads the includes from the sources, and the calls from the symbols of the
built objects. The use of another file's variable or function pointer counts as
a call. It prints each violation, and exits with 1 if there is one.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top to the bottom.
LAYERS = [
    "src/lib/intercept",
    "src/lib/process",
    "src/lib/routes",
    "src/lib/sleep",
    "src/lib/reclaim",
    "src/lib/frameworks",
    "src/lib/device",
    "src/lib/ipc",
    "src/lib/log",
    "src/lib/pool",
    "src/lib/stats",
    "src/lib/budget",
    "src/lib/common",
    "src/lib/driver",
    "src/lib/heap",
    "src/lib/compat",
    "src/base",
]
LIBRARY_FOLDERS = ["src/lib", "src/base"]
INCLUDE_FOLDERS = ["src", "src/lib"]
SOURCE_SUFFIXES = {".c", ".h", ".S", ".def", ".inc"}
# Where Meson puts the objects of the targets layers, base and vrampool.
LIBRARY_TARGETS = ["liblayers.a.p", "libbase.a.p", "libvrampool.so.p"]
COMMAND_FOLDER = "src/cli/"

# The library defines these, but a file that names one means libc's or NVIDIA's.
INTERPOSED = re.compile(
    r"dlsym|_exit|_Exit|[fl]?stat(at)?64|__isoc23_\w+|(cu|cuda|nvml)[A-Z].*"
)
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)

# For each source file, the files that it calls, and the symbols that it uses.
Calls = dict[str, dict[str, list[str]]]


def folder_of(file: str) -> str:
    return file.rpartition("/")[0]


def goes_upward(user: str, used: str) -> bool:
    """Whatever is outside the layers, such as the command, is above them all."""
    if folder_of(user) not in LAYERS:
        return False  # Its folder is reported instead.
    if folder_of(used) not in LAYERS:
        return True
    return LAYERS.index(folder_of(used)) < LAYERS.index(folder_of(user))


def library_sources(checkout: Path) -> list[str]:
    return sorted(
        str(path.relative_to(checkout))
        for folder in LIBRARY_FOLDERS
        for path in (checkout / folder).rglob("*")
        if path.suffix in SOURCE_SUFFIXES
    )


def unlisted_folders(checkout: Path) -> Iterator[str]:
    for folder in sorted(set(map(folder_of, library_sources(checkout))) - {*LAYERS}):
        yield f"unlisted folder: {folder} is not in LAYERS of {Path(__file__).name}"


def included_files(checkout: Path, file: str) -> Iterator[str]:
    """Leaves out the system's headers and the public one."""
    for name in INCLUDE.findall((checkout / file).read_text()):
        for folder in [folder_of(file), *INCLUDE_FOLDERS]:
            path = (checkout / folder / name).resolve()
            if path.is_file() and path.is_relative_to(checkout / "src"):
                yield str(path.relative_to(checkout))
                break


def upward_includes(checkout: Path) -> Iterator[str]:
    for file in library_sources(checkout):
        for header in included_files(checkout, file):
            if goes_upward(file, header):
                yield f"upward include: {file} -> {header}"


def find_objects(checkout: Path, build: Path) -> list[tuple[str, Path]]:
    """Each source of the product with its object. Tests' copies are left out."""
    objects = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = (build / entry["file"]).resolve()
        if source.is_relative_to(checkout) and not entry["output"].startswith("tests/"):
            objects.append((str(source.relative_to(checkout)), build / entry["output"]))
    return objects


def symbols(objects: dict[str, Path], kind: str) -> Iterator[tuple[str, str]]:
    """Each source file with each of its symbols of that kind."""
    files = {str(path): file for file, path in objects.items()}
    if not files:
        return
    done = subprocess.run(
        ["nm", "--portability", "--print-file-name", "--extern-only", kind, *files],
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode != 0:
        sys.exit("cannot read the objects' symbols; build first")
    for line in done.stdout.splitlines():
        path, _, description = line.rpartition(": ")
        yield files[path], description.split()[0]


def read_calls(objects: dict[str, Path]) -> Calls:
    owners = {
        symbol: file
        for file, symbol in symbols(objects, "--defined-only")
        if not INTERPOSED.fullmatch(symbol)
    }
    calls: Calls = {file: {} for file in sorted(objects)}
    for file, symbol in symbols(objects, "--undefined-only"):
        if symbol in owners:
            calls[file].setdefault(owners[symbol], []).append(symbol)
    return calls


def describe(calls: Calls, caller: str, callee: str) -> str:
    return f"{caller} -> {callee}: {', '.join(calls[caller][callee])}"


def upward_calls(calls: Calls) -> Iterator[str]:
    for caller, callees in calls.items():
        for callee in sorted(callees):
            if goes_upward(caller, callee):
                yield f"upward call: {describe(calls, caller, callee)}"


def reachable(calls: Calls, start: str) -> set[str]:
    found: set[str] = set()
    waiting = [start]
    while waiting:
        new = calls[waiting.pop()].keys() - found
        found |= new
        waiting += new
    return found


def cycles(calls: Calls) -> Iterator[str]:
    """Reports each set of files that all reach each other, with its calls."""
    reach = {file: reachable(calls, file) for file in calls}
    groups = {
        tuple(sorted(other for other in reach[file] if file in reach[other]))
        for file in calls
    }
    for group in sorted(groups - {()}):
        edges = [
            f"\n    {describe(calls, caller, callee)}"
            for caller in group
            for callee in group
            if callee in calls[caller]
        ]
        yield f"call cycle of {len(group)} files:{''.join(edges)}"


def violations(build: Path) -> Iterator[str]:
    about = json.loads((build / "meson-info/meson-info.json").read_text())
    checkout = Path(about["directories"]["source"]).resolve()
    objects = find_objects(checkout, build)
    library = {f: path for f, path in objects if path.parent.name in LIBRARY_TARGETS}
    command = {f: path for f, path in objects if f.startswith(COMMAND_FOLDER)}

    # A renamed target must not turn the check off.
    for target in LIBRARY_TARGETS:
        if not any(path.parent.name == target for path in library.values()):
            yield f"no objects: the build has none in {target}"
    if not command:
        yield f"no objects: the build has none from {COMMAND_FOLDER}"

    yield from unlisted_folders(checkout)
    yield from upward_includes(checkout)
    library_calls = read_calls(library)
    yield from upward_calls(library_calls)
    yield from cycles(library_calls)
    yield from cycles(read_calls(command))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: layers.py BUILD_FOLDER")
    found = list(violations(Path(sys.argv[1])))
    for violation in found:
        print(violation)
    sys.exit(1 if found else 0)
