"""Plants mistakes one at a time, and checks that each turns a test red.

It works on a scratch copy of the tree. The status is 1 if a mistake survived
or could not be tried. tests/mutations/README.md says how to add one.
"""

from __future__ import annotations

import argparse
import signal
import sys
import time
from pathlib import Path

from mutate_copy import Copy, Result, scratch_copy
from mutate_mistakes import Mistake, MutateError, find_faults, read_mistakes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/mutate", description=__doc__, allow_abbrev=False
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="a mistake, or a subject such as 'reuse'; the default is all",
    )
    parser.add_argument(
        "--list", action="store_true", help="describe the mistakes, and plant none"
    )
    parser.add_argument(
        "--frameworks",
        action="store_true",
        help="also plant those whose tests need a real framework, and install it",
    )
    parser.add_argument(
        "--whole-suite",
        action="store_true",
        help="run scripts/test in place of the named tests, and print each red one;"
        " PYTEST_TARGET narrows it",
    )
    # For scripts/mutate, which installs them.
    parser.add_argument(
        "--print-frameworks", action="store_true", help=argparse.SUPPRESS
    )
    return parser.parse_args()


def choose(mistakes: list[Mistake], names: list[str]) -> list[Mistake]:
    for name in names:
        if not any(name in (m.name, m.subject) for m in mistakes):
            raise MutateError(f"there is no mistake or subject '{name}'; see --list")
    return [m for m in mistakes if not names or m.name in names or m.subject in names]


def is_part_of(result: Result, test: str) -> bool:
    """A name may stand for a file's tests, or for all of a test's parameters."""
    return result.test == test or result.test.startswith((f"{test}::", f"{test}["))


def check_unchanged(copy: Copy, mistakes: list[Mistake], whole_suite: bool) -> None:
    """A red test proves nothing unless it is green without the mistake."""
    tests = [] if whole_suite else sorted({t for m in mistakes for t in m.tests})
    results = copy.run_whole_suite() if whole_suite else copy.run_named_tests(tests)
    for result in results:
        if result.outcome == "failed" or (result.outcome == "skipped" and tests):
            raise MutateError(
                f"on the unchanged tree, {result.test} is reported as "
                f"{result.outcome}: {result.reason}"
            )
    for test in tests:
        if not any(is_part_of(result, test) for result in results):
            raise MutateError(f"there is no test {test}")


def try_mistake(
    copy: Copy, mistake: Mistake, whole_suite: bool
) -> tuple[str, list[str]]:
    """Gives the verdict, and the lines that explain it."""
    try:
        with copy.planted(mistake):
            results = (
                copy.run_whole_suite()
                if whole_suite
                else copy.run_named_tests(mistake.tests)
            )
    except MutateError as error:
        return "error", str(error).splitlines()
    lines = []
    for result in results:
        if result.outcome == "failed":
            lines += [result.test, f"  {result.reason}"]
    return ("caught", lines) if lines else ("survived", [mistake.what])


def try_all(mistakes: list[Mistake], whole_suite: bool) -> bool:
    began_s = time.monotonic()
    names: dict[str, list[str]] = {"caught": [], "survived": [], "error": []}
    with scratch_copy(Path.cwd()) as copy:
        print(f"building and testing an unchanged copy in {copy.tree}", flush=True)
        copy.build()
        check_unchanged(copy, mistakes, whole_suite)
        for mistake in mistakes:
            verdict, lines = try_mistake(copy, mistake, whole_suite)
            names[verdict].append(mistake.name)
            print(f"{verdict:9}{mistake.name}", *lines, sep="\n" + " " * 11, flush=True)
    print(
        f"{len(names['caught'])} caught, {len(names['survived'])} survived, "
        f"{len(names['error'])} not tried, in {time.monotonic() - began_s:.0f} s"
    )
    for verdict, label in (("survived", "survived"), ("error", "not tried")):
        if names[verdict]:
            print(f"{label}: {', '.join(names[verdict])}")
    return len(names["caught"]) == len(mistakes)


def main() -> bool:
    arguments = parse_arguments()
    chosen = choose(read_mistakes(Path.cwd()), arguments.names)
    if arguments.list:
        for mistake in chosen:
            needs = f", needs {mistake.framework}" if mistake.framework else ""
            print(f"{mistake.name} ({mistake.subject}{needs})\n    {mistake.what}")
        return True

    mistakes = [
        m
        for m in chosen
        if not m.framework or arguments.frameworks or m.name in arguments.names
    ]
    if not mistakes:
        raise MutateError("there is nothing to plant; see --list and --frameworks")
    # Those left out are checked too, so that they keep up with the code.
    if faults := find_faults(chosen, Path.cwd(), not arguments.whole_suite):
        raise MutateError("\n".join(faults))
    if arguments.print_frameworks:
        print(*sorted({m.framework for m in mistakes if m.framework}))
        return True

    if len(mistakes) < len(chosen):
        print(f"leaving out {len(chosen) - len(mistakes)} that need --frameworks")
    return try_all(mistakes, arguments.whole_suite)


if __name__ == "__main__":
    # As an exception, each of these removes the copy on its way out.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        sys.exit(0 if main() else 1)
    except MutateError as error:
        sys.exit(f"mutate: {error}")
