"""Every route reaches the hooks, and nothing else is touched."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("emulate")

CAPPED = {"POOL_LIMIT": "1G"}

unsanitized = pytest.mark.unsanitized("a sanitizer's runtime changes the loader's work")


def host(machine, *steps, **settings):
    return machine.run(machine.programs / "host", *steps, **settings).stdout.split(
        "\n"
    )[:-1]


def built(path):
    if not path.exists():
        pytest.skip(f"{path.name} needs files of that CUDA version")
    return path


@pytest.mark.parametrize("major", [12, 13])
@pytest.mark.parametrize(
    "job",
    [
        "dlsym_leads_to_the_hooks",
        "get_proc_address_leads_to_the_hooks",
        "each_abi_gets_its_own_hook",
        "stream_zero_is_the_threads_own_in_that_flavour",
        "a_pending_dlerror_survives_the_hooks",
        "a_refusal_is_the_runtimes_own_error",
    ],
)
def test_route(machine, job, major):
    machine.run(
        built(machine.programs / f"jobs{major}"), job, POOL_BACKING="vmm", **CAPPED
    )
    assert machine.messages() == ""


def test_a_block_counts_once_through_both_layers_of_hooks(machine):
    machine.job("use_a_little_memory")
    assert (machine.device()["allocations"], machine.device()["frees"]) == (2, 1)


@pytest.mark.parametrize("major", [12, 13])
@pytest.mark.parametrize("linkage", ["static", "shared"])
def test_nvidias_runtime_receives_our_cu_mem_alloc(machine, linkage, major):
    program = built(machine.programs / f"nvidia_{linkage}{major}")
    assert machine.run(program, preload=[]).stdout == "holds libcuda.so.1\n"
    assert machine.run(program).stdout == "holds libvrampool.so\n"


def test_two_runtime_majors_in_one_process_each_get_their_own_calls(machine):
    steps = []
    for major in (12, 13, 12):
        plugin = built(machine.programs / f"libplugin{major}.so")
        steps += ["open", plugin, "plugin_alloc", 300, "plugin_alloc", 900]
    assert host(machine, *steps, **CAPPED) == ["0", "2"] * 3
    assert machine.device()["live_bytes"] == 900 << 20


def test_a_local_plugin_finds_the_hooks_by_default_lookup(machine):
    plugin = machine.programs / "libplugin_driver.so"
    steps = ["open", plugin, "plugin_alloc", 300, "plugin_alloc", 900]
    assert host(machine, *steps, **CAPPED) == ["0", "2"]


def test_a_runtime_that_bypasses_the_driver_is_capped_and_warned_of(machine):
    assert (
        machine.run(machine.programs / "lone_job", **CAPPED).stdout
        == "0 2 424 1024 0 0\n"
    )
    assert machine.messages().count("unseen") == 1
    assert machine.device()["peak_live_bytes"] == 600 << 20


def test_a_probe_for_cuda_finds_no_fake(machine):
    assert host(machine, "find", "cuInit", "find", "cudaMalloc") == ["none", "none"]


def test_other_libraries_keep_their_own_cu_names(machine):
    chain = machine.programs / "libchain_a.so"
    steps = [
        "open",
        "libcuda.so.1",
        "open",
        chain,
        "cudnnCreate",
        0,
        "cuMemAlloc_v2",
        0,
    ]
    assert host(machine, *steps) == ["71", "72"]


@pytest.mark.parametrize("position", [0, 1, 2])
def test_rtld_next_still_means_the_callers_next(machine, position):
    preload = [machine.programs / f"libchain_{name}.so" for name in "ab"]
    preload.insert(position, machine.library)
    assert host(machine, "chain_length", 0, preload=preload) == ["2"]


@unsanitized
@pytest.mark.parametrize("order", [1, -1])
def test_another_dlsym_wrapper_works_in_either_order(machine, order):
    preload = [machine.library, machine.programs / "libwrapper.so"][::order]
    assert host(machine, "wrapped", 0, preload=preload) == ["73"]
    machine.job("every_route_is_capped_and_recovers", preload=preload, **CAPPED)


def test_pool_disable_does_nothing_at_all(machine):
    done = machine.job(
        "nothing_is_hooked", POOL_DISABLE=1, POOL_FRACTION="bad", **CAPPED
    )
    assert done.stderr == ""
    assert not machine.log.exists()


SHELL_SCRIPT = (
    "set -- /proc/$$/{fd,task}/*; echo $#; env | sort | grep -v LD_PRE; (exit 3)"
)
PYTHON_SCRIPT = """
import ctypes, json, os, sqlite3, ssl, subprocess, zlib
print(len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")))
print(ctypes.CDLL(None).abs(-4), hasattr(ctypes.CDLL(None), "cuInit"))
print(subprocess.run(["sh", "-c", "exit 5"]).returncode, flush=True)
os._exit(3)
"""


@unsanitized
@pytest.mark.parametrize(
    "command",
    [("bash", "-c", SHELL_SCRIPT), (sys.executable, "-c", PYTHON_SCRIPT)],
    ids=["sh", "py"],
)
@pytest.mark.unemulated("the shell and Python are of another architecture")
def test_a_process_without_cuda_sees_no_thread_file_or_output(machine, command):
    settings = {"status": 3, "POOL_FRACTION": "bad", "POOL_TRACE": "trace.csv"}
    ours = machine.run(*command, **settings)
    plain = machine.run(*command, preload=[], **settings)
    assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)
    assert [path.name for path in machine.folder.iterdir()] == ["cards"]


@unsanitized
def test_the_library_needs_only_libc_and_exports_only_its_interface(machine):
    def readelf(flag):
        return subprocess.check_output(
            ["readelf", "-W", flag, machine.library], text=True
        )

    needed = re.findall(r"NEEDED.*\[(.*)\]", readelf("--dynamic"))
    assert all(re.match(r"lib(c|dl|pthread)\.so|ld-linux", name) for name in needed)
    symbols = re.findall(r" FUNC +GLOBAL +DEFAULT +\d+ (\S+)", readelf("--dyn-syms"))
    assert {name for name in symbols if not re.match(r"(cu|nvml)\w+@[^@]", name)} == {
        "dlsym",
        "_exit",
        "_Exit",
        *("daemon", "execl", "execle", "execlp", "execv", "execve", "execveat"),
        *("execvp", "execvpe", "fexecve", "dup2", "dup3", "freopen", "freopen64"),
        *("sigaction", "signal", "bsd_signal", "ssignal", "sigset"),
        *("sysv_signal", "__sysv_signal"),
        "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
        "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
        "vrampool_version",
        "vrampool_get_stats",
        "vrampool_defragment",
        "vrampool_release",
        "vrampool_write_report",
        "vrampool_replay_calls",
    }


@unsanitized
def test_the_library_asks_for_nothing_newer_than_glibc_2_28(machine):
    needs = subprocess.check_output(
        ["readelf", "-W", "--dyn-syms", machine.library], text=True
    )
    versions = re.findall(r"UND (\w+)@GLIBC_(\S+)", needs)
    assert len(versions) > 20
    assert [
        (name, version)
        for name, version in versions
        if not version[0].isdigit() or int(version.split(".")[1]) > 28
    ] == []


@pytest.mark.old_glibc
def test_the_pool_works_on_glibc_2_28(machine):
    version = machine.job("name_the_c_library", POOL_BACKING="vmm").stdout.strip()
    assert version == "2.28"
    assert machine.device()["allocations"] == 1
