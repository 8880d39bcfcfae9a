"""Reads the mistakes in tests/mutations. The README there has their format."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

FOLDER = "tests/mutations"
MESON_PREFIX = "meson:"
REQUIRED_KEYS = {"what", "file", "old", "new"}
OPTIONAL_KEYS = {"tests", "framework"}


class MutateError(Exception):
    """Something other than a test's verdict stands in the way."""


@dataclass(frozen=True)
class Mistake:
    name: str
    subject: str
    what: str
    file: str
    edits: list[tuple[str, str]]
    tests: list[str]
    framework: str | None

    def planted_text(self, tree: Path) -> str:
        """What its file would hold with the mistake in it."""
        try:
            text = (tree / self.file).read_text(encoding="utf-8")
        except OSError as error:
            raise MutateError(f"{self.file}: {error.strerror}") from error
        for old, new in self.edits:
            if (count := text.count(old)) != 1:
                raise MutateError(
                    f"{self.file} has this text {count} times, not once: {old!r}"
                )
            text = text.replace(old, new)
        return text


def text_of(entry: dict[str, Any], key: str) -> str:
    value = entry[key]
    if not isinstance(value, str):
        raise MutateError(f"'{key}' must be a string")
    return value


def texts_of(entry: dict[str, Any], key: str) -> list[str]:
    value = entry.get(key, [])
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise MutateError(f"'{key}' must be a string or a list of strings")
    return values


def parse(name: str, subject: str, entry: object) -> Mistake:
    if not isinstance(entry, dict):
        raise MutateError("it must be a table")
    if missing := REQUIRED_KEYS - entry.keys():
        raise MutateError(f"it lacks '{min(missing)}'")
    if unknown := entry.keys() - REQUIRED_KEYS - OPTIONAL_KEYS:
        raise MutateError(f"'{min(unknown)}' is not a known key")

    old, new, tests = (texts_of(entry, key) for key in ("old", "new", "tests"))
    if len(old) != len(new) or old == new:
        raise MutateError("'old' and 'new' must differ, and have as many parts")
    file = text_of(entry, "file")
    # Any other file would be outside the copy, or would change the tests.
    if not file.startswith("src/") or ".." in Path(file).parts:
        raise MutateError("'file' must be under src/")
    framework = text_of(entry, "framework") if "framework" in entry else None
    if not framework and any(test.startswith("tests/frameworks") for test in tests):
        raise MutateError("its tests need a framework, so it must name one")
    edits = list(zip(old, new))
    return Mistake(name, subject, text_of(entry, "what"), file, edits, tests, framework)


def read_subject(path: Path) -> list[Mistake]:
    try:
        entries = tomllib.loads(path.read_text(encoding="utf-8"))
    except tomllib.TOMLDecodeError as error:
        raise MutateError(f"{FOLDER}/{path.name}: {error}") from error
    mistakes = []
    for name, entry in entries.items():
        try:
            mistakes.append(parse(name, path.stem, entry))
        except MutateError as error:
            raise MutateError(f"{FOLDER}/{path.name}: {name}: {error}") from error
    return mistakes


def read_mistakes(tree: Path) -> list[Mistake]:
    paths = sorted((tree / FOLDER).glob("*.toml"))
    mistakes = [mistake for path in paths for mistake in read_subject(path)]
    names = Counter([*(m.name for m in mistakes), *(path.stem for path in paths)])
    if repeated := [name for name, count in names.items() if count > 1]:
        raise MutateError(f"{FOLDER} uses the name {repeated[0]} more than once")
    return mistakes


def find_faults(mistakes: list[Mistake], tree: Path, needs_tests: bool) -> list[str]:
    """Why some cannot be tried, as far as that shows without a build."""
    faults = []
    for mistake in mistakes:
        try:
            mistake.planted_text(tree)
        except MutateError as error:
            faults.append(f"{mistake.name} no longer applies: {error}")
        if needs_tests and not mistake.tests:
            faults.append(f"{mistake.name} names no test; --whole-suite looks for one")
    return faults
