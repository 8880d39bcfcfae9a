"""The layer check of scripts/lint, on small checkouts with planted violations."""

import json
import subprocess
import sys

import pytest
from support.build import CHECKOUT

SCRIPT = CHECKOUT / "scripts/lib/layers.py"
TARGETS = {
    "src/lib/intercept/": "libvrampool.so.p",
    "src/lib/compat/": "libvrampool.so.p",
    "src/lib/": "src/lib/liblayers.a.p",
    "src/base/": "src/base/libbase.a.p",
    "src/cli/": "vrampool.p",
}


def function(name, *callees):
    declarations = "".join(f"void {callee}(void);" for callee in callees)
    calls = "".join(f"{callee}();" for callee in callees)
    return f"{declarations} void {name}(void) {{ {calls} }}\n"


CLEAN = {
    "src/lib/intercept/hooks.c": function("hook", "pool_alloc"),
    "src/lib/intercept/hooks.h": "",
    "src/lib/pool/alloc.c": '#include "base/list.h"\n' + function("pool_alloc", "now"),
    "src/base/clock.c": function("now"),
    "src/base/list.h": "#include <stddef.h>\n",
    "src/cli/main.c": function("start", "now"),
    "src/cli/cli.h": "",
}


@pytest.fixture
def check(tmp_path):
    """Builds CLEAN with some files changed, and gives the lines of the check."""

    def run(changes):
        build = tmp_path / "build"
        (build / "meson-info").mkdir(parents=True)
        about = {"directories": {"source": str(tmp_path)}}
        (build / "meson-info/meson-info.json").write_text(json.dumps(about))
        files = {k: v for k, v in {**CLEAN, **changes}.items() if v is not None}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

        entries = []
        for name in (name for name in files if name.endswith(".c")):
            target = next(v for k, v in TARGETS.items() if name.startswith(k))
            (build / target).mkdir(parents=True, exist_ok=True)
            source, output = f"../{name}", f"{target}/{name.replace('/', '_')}.o"
            flags = ["-w", "-fno-builtin", "-I../src", "-I../src/lib", "-c"]
            subprocess.run(["cc", *flags, source, "-o", output], cwd=build, check=True)
            entries.append({"file": source, "output": output})
        (build / "compile_commands.json").write_text(json.dumps(entries))

        done = subprocess.run(
            [sys.executable, SCRIPT, build], capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (int(bool(done.stdout)), "")
        return done.stdout.splitlines()

    return run


def test_downward_includes_and_calls_pass(check):
    assert check({}) == []


@pytest.mark.parametrize(
    ("written", "header"),
    [
        ('"intercept/hooks.h"', "src/lib/intercept/hooks.h"),
        ("<intercept/hooks.h>", "src/lib/intercept/hooks.h"),
        ('"../intercept/hooks.h"', "src/lib/intercept/hooks.h"),
        ('"cli/cli.h"', "src/cli/cli.h"),
    ],
)
def test_an_upward_include_fails(check, written, header):
    assert check({"src/lib/pool/pool.h": f"#include {written}\n"}) == [
        f"upward include: src/lib/pool/pool.h -> {header}"
    ]


@pytest.mark.parametrize("name", ["vrampool_release", "cudnn_probe_begin"])
def test_an_upward_call_fails_without_an_include(check, name):
    planted = {
        "src/lib/intercept/api.c": function(name),
        "src/lib/heap/heap.c": function("heap_free", name),
    }
    assert check(planted) == [
        f"upward call: src/lib/heap/heap.c -> src/lib/intercept/api.c: {name}"
    ]


def test_a_variable_of_a_higher_layer_counts_as_a_call(check):
    planted = {
        "src/lib/common/config.c": "int settings = 1;",
        "src/base/units.c": "extern int settings; int get(void) { return settings; }",
    }
    assert check(planted) == [
        "upward call: src/base/units.c -> src/lib/common/config.c: settings"
    ]


def test_a_call_by_the_name_of_libc_or_the_driver_is_not_upward(check):
    hooks = ["dlsym", "_exit", "cuMemAlloc_v2", "cudaMalloc", "nvmlInit_v2"]
    planted = {
        "src/lib/intercept/entry.c": "".join(map(function, hooks)),
        "src/lib/compat/renamed.c": function("fstat64"),
        "src/base/elf.c": function("elf_find", "fstat64", *hooks),
    }
    assert check(planted) == []


@pytest.mark.parametrize("folder", ["src/lib/pool", "src/cli/replay"])
def test_a_cycle_fails_and_names_only_its_own_files(check, folder):
    planted = {
        f"{folder}/a.c": function("a", "b", "now"),
        f"{folder}/b.c": function("b", "c"),
        f"{folder}/c.c": function("c", "a"),
        f"{folder}/d.c": function("d", "a"),
    }
    assert check(planted) == [
        "call cycle of 3 files:",
        f"    {folder}/a.c -> {folder}/b.c: b",
        f"    {folder}/b.c -> {folder}/c.c: c",
        f"    {folder}/c.c -> {folder}/a.c: a",
    ]


@pytest.mark.parametrize("folder", ["src/lib/core", "src/lib/pool/inner", "src/lib"])
def test_a_folder_that_is_not_listed_fails(check, folder):
    (line,) = check({f"{folder}/new.h": ""})
    assert line.startswith(f"unlisted folder: {folder} ")


def test_a_missing_target_fails(check):
    assert check({"src/base/clock.c": None}) == [
        "no objects: the build has none in libbase.a.p"
    ]
