"""Each function of the driver's headers is classified, and hooked if it must be."""

import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import tomllib
from support.build import CHECKOUT

INTERCEPT = CHECKOUT / "src/lib/intercept"
CLASSES = tomllib.loads((INTERCEPT / "entry_points.toml").read_text())
HOOK_OF = {
    symbol: fields["hook"]
    for fields in CLASSES.values()
    for symbol in fields["symbols"].split()
}
PASSIVE = {
    reason: fields["symbols"].split()
    for reason, fields in tomllib.loads(
        (INTERCEPT / "passive_calls.toml").read_text()
    ).items()
}
SUFFIXES = r"(_v\d+)?(_pt..)?$"
NOT_A_WORD = r"\b(?:float|double|CUipc\w+Handle\w*|CUmemLocation\w*) +\w+ *(?:,|$)"


def read_hooks():
    """Maps each symbol to its kind of hook, its ABI and its count of parameters."""
    hooks = {}
    text = (INTERCEPT / "hooks.def").read_text()
    row = r"^(STREAM_)?HOOK\((\w+), (\w*), (\d+), (?(1)|\w+, )\w+, \w+, (.*)\)$"
    for has_stream, name, suffix, version, types in re.findall(row, text, re.M):
        for flavour in ["", "_ptsz"] if has_stream else [""]:
            hooks[name + suffix + flavour] = "route", int(version), types.count(",") + 1
    text = (INTERCEPT / "retried.def").read_text()
    row = r"^RETRIED\((\w+), (\w*), (\d+), \w+, (\w+), (\d+)\)$"
    for name, suffix, version, kind, count in re.findall(row, text, re.M):
        hook = {"PLAIN": "retry", "GRAPH": "graph"}[kind]
        hooks[name + suffix] = hook, int(version), int(count)
    return hooks


HOOKS = read_hooks()


def read_headers(folder):
    paths = [folder / "cuda.h", *folder.glob("cuda[A-Z]*.h")]
    text = "\n".join(path.read_text(errors="replace") for path in paths)
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def symbols_of(headers):
    declared = re.findall(r"CUDAAPI\s+(cu\w+)\s*\(", headers)
    renamed = re.findall(r"#\s*define\s+cu\w+\s+(?:__CUDA_API_PT..\()?(cu\w+)", headers)
    flavoured = re.findall(r"__CUDA_API_(PT..)\((cu\w+)\)", headers)
    renamed += [f"{name}_{flavour.lower()}" for flavour, name in flavoured]
    inlined = re.findall(r"static inline CUresult (cu\w+)", headers)
    return {*declared, *renamed} - {*inlined}


def abis_of(headers):
    """Yields the symbol of each typed ABI, its version and parameters."""
    versions = defaultdict(set)
    typedef = r"\*\s*PFN_(cu\w+?)_v(\d{4,5})(_pt..)?\)\s*\(([^;]*)\)\s*;"
    found = re.findall(typedef, headers)
    for name, version, flavour, _ in found:
        if not flavour:
            versions[name].add(int(version))
    for name, version, flavour, parameters in found:
        rank = sum(other <= int(version) for other in versions[name])
        suffix = f"_v{rank}" if rank > 1 else ""
        yield name + suffix + flavour, int(version), parameters


def faults_in(headers):
    faults = {f"{name} has no class" for name in symbols_of(headers) - set(HOOK_OF)}
    for symbol, version, parameters in abis_of(headers):
        wanted = HOOK_OF.get(symbol), version, parameters.count(",") + 1
        if symbol not in HOOK_OF:
            faults.add(f"{symbol} has no class")
        elif wanted[0] != "none" and HOOKS.get(symbol) != wanted:
            faults.add(f"{symbol} needs the hook {wanted}")
        elif wanted[0] in ("retry", "graph") and re.search(NOT_A_WORD, parameters):
            faults.add(f"{symbol} has a parameter that is not an integer or pointer")
    return sorted(faults)


def installed_headers(major):
    command = [sys.executable, CHECKOUT / "scripts/lib/locate.py", f"cuda{major}"]
    root = subprocess.check_output(command, text=True).strip()
    if not root:
        pytest.skip(f"there are no headers of CUDA {major}")
    return read_headers(Path(root) / "include")


@pytest.mark.parametrize("major", [12, 13])
def test_each_function_of_the_headers_has_its_class_and_its_hook(major):
    headers = installed_headers(major)
    assert len(symbols_of(headers)) > 500
    assert faults_in(headers) == []


@pytest.mark.tools
def test_so_has_each_of_the_newest_headers_that_we_know():
    headers = read_headers(Path(os.environ["NEWEST_HEADERS_DIR"]))
    assert faults_in(headers) == []
    assert set(HOOK_OF) <= symbols_of(headers) | {abi[0] for abi in abis_of(headers)}


@pytest.mark.parametrize(
    ("addition", "fault"),
    [
        ("CUresult CUDAAPI cuNovelty(void);", "cuNovelty has no class"),
        ("#define cuMemAlloc cuMemAlloc_v3\n", "cuMemAlloc_v3 has no class"),
        ("CUresult (*PFN_cuFuncLoad_v14000)(int a);", "cuFuncLoad_v2 has no class"),
        ("CUresult (*PFN_cuFuncLoad_v14000_ptsz)(int a);", "cuFuncLoad_ptsz has no"),
        ("CUresult (*PFN_cuInit_v2000)(int a, int b);", "cuInit needs the hook"),
    ],
)
def test_a_new_function_abi_or_flavour_is_noticed(addition, fault):
    known = "CUresult (*PFN_cuFuncLoad_v12040)(CUfunction function);\n"
    (found,) = faults_in(known + addition)
    assert found.startswith(fault)


def test_each_symbol_has_one_class_and_each_hook_is_of_its_class():
    listed = Counter(" ".join(fields["symbols"] for fields in CLASSES.values()).split())
    assert max(listed.values()) == 1
    hooked = {symbol: row[0] for symbol, row in HOOKS.items()}
    assert hooked == {name: hook for name, hook in HOOK_OF.items() if hook != "none"}


def test_each_passive_call_is_known_and_none_queues_work_or_asks_about_an_address():
    class_of = {
        symbol: name
        for name, fields in CLASSES.items()
        for symbol in fields["symbols"].split()
    }
    names = [name for names in PASSIVE.values() for name in names]
    assert len(set(names)) == len(names)
    assert set(names) <= {re.sub(SUFFIXES, "", symbol) for symbol in class_of}
    for symbol, kind in class_of.items():
        name = re.sub(SUFFIXES, "", symbol)
        if name in names:
            assert kind not in ("address", "capture", "private", "managed_memory")
            assert HOOK_OF[symbol] in ("route", "none")
            assert kind != "queued_work" or name.endswith(("Query", "Synchronize"))


@pytest.mark.parametrize("major", [12, 13])
def test_no_passive_call_but_a_free_is_given_a_device_address(major):
    others = {n for why, names in PASSIVE.items() if why != "free" for n in names}
    parameters = {
        symbol: text
        for symbol, _, text in abis_of(installed_headers(major))
        if re.sub(SUFFIXES, "", symbol) in others
    }
    assert len(parameters) > 80
    assert [name for name, text in parameters.items() if "CUdeviceptr" in text] == []


@pytest.mark.parametrize("major", [12, 13])
def test_a_stub_can_pass_on_every_call_of_the_headers(major):
    """It passes 128 bytes of the stack, after at least six words in registers."""
    headers = installed_headers(major)
    assert set(re.findall(r"(\w+)\s+CUDAAPI\s+cu\w+\s*\(", headers)) == {"CUresult"}
    for symbol, _, parameters in abis_of(headers):
        assert "..." not in parameters, symbol
        handles = re.findall(r"CUipc\w+Handle\w* +\w+ *(?:,|$)", parameters)
        assert parameters.count(",") + 1 + 7 * len(handles) <= 22, symbol


def test_the_library_exports_each_symbol_where_dlsym_cannot_see_it(machine):
    table = subprocess.check_output(
        ["readelf", "-W", "--dyn-syms", machine.library], text=True
    )
    assert set(re.findall(r" (cu[A-Z]\w+)@VRAMPOOL", table)) == set(HOOK_OF)
