"""What stops a sleep: unseen users of the memory, the card, and the host's memory."""

import shutil

import pytest
from support.self_sleep import run

MIB = 1 << 20
JOB_MIB = 12


def refusal(reply):
    assert not reply["done"] and not reply["asleep"]
    assert reply["moved_bytes"] == 0
    return reply["reason"]


@pytest.fixture
def library(machine):
    """Gives a library that does nothing, under some name."""
    inert = machine.programs.parent / "unit/libnameless.so"
    return lambda name: shutil.copy(inert, machine.folder / name)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("libibverbs.so.1.14.44", "libibverbs"),
        ("libmpi-1a2b3c.so.40", "libmpi"),
        ("libnvidia-encode.so.580.65", "NVENC"),
        ("libnvcuvid.so.1", "NVDEC"),
        ("libnvoptix.so.1", "OptiX"),
    ],
)
def test_a_library_with_its_own_route_keeps_the_job_awake(machine, library, name, said):
    reply = run(machine, "sleep_once", 2, preload=[machine.library, library(name)])
    assert refusal(reply).startswith(f"{said} is loaded")
    assert f"{said} is loaded" in machine.messages()


def test_a_library_that_is_loaded_as_the_gate_closes_is_seen(machine, library):
    reply = run(machine, "load_a_library_as_the_gate_closes", library("libucp.so.0"))
    assert refusal(reply).startswith("libucp is loaded")


def test_what_frameworks_load_unused_is_no_obstacle(machine, library):
    names = ["libcufile.so.0", "libnccl.so.2", "libnvshmem_host.so.3"]
    preload = [machine.library, *map(library, names)]
    assert run(machine, "sleep_once", 2, preload=preload)["done"]


class OtherRoot:
    """The files that the job sees in place of the machine's."""

    def __init__(self, machine):
        self.machine = machine
        self.folder = machine.folder / "root"
        self.write("proc/meminfo", meminfo(10_000, 9_000))

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *arguments, **settings):
        machine = self.machine
        preload = [machine.library, machine.programs / "libother_root.so"]
        arguments = arguments or ("sleep_once", JOB_MIB)
        return run(
            machine, *arguments, preload=preload, OTHER_ROOT=self.folder, **settings
        )

    def stops_at(self, mib, **settings):
        """The reason. The job itself checks that it wakes intact."""
        reply = self.run(**settings)
        assert not reply["done"]
        assert reply["sleeping_bytes"] == mib * MIB
        assert reply["staying_bytes"]["unmoved"] == (JOB_MIB - mib) * MIB
        assert reply["reason"] in self.machine.messages()
        return reply["reason"]


@pytest.fixture
def root(machine):
    return OtherRoot(machine)


def meminfo(total_mib, available_mib):
    return (
        f"MemTotal: {total_mib << 10} kB\nMemFree: 1 kB\n"
        f"MemAvailable: {available_mib << 10} kB\n"
    )


@pytest.mark.parametrize(
    ("device", "said"),
    [
        ("infiniband/uverbs0", "InfiniBand"),
        ("gdrdrv", "GDRCopy"),
        ("nvidia-fs3", "GPUDirect Storage"),
    ],
)
def test_an_open_device_keeps_the_job_awake(root, device, said):
    with open(root.write(f"dev/{device}")) as file:
        reply = root.run(options={"pass_fds": [file.fileno()]})
    assert refusal(reply).startswith(f"/dev/{device} is open, and {said}")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"SIMGPU_INTEGRATED": 1}, "device 0 is integrated"),
        ({"SIMGPU_DENY": "vmm"}, "has the vmm backing"),
        ({"SIMGPU_DRIVER_VERSION": 12040}, "before CUDA 12.5"),
    ],
)
def test_a_card_that_cannot_sleep_says_so(machine, settings, said):
    assert said in refusal(run(machine, "sleep_once", 2, **settings))


# The job's module takes the other 2 MiB of the full card.
@pytest.mark.parametrize("card", ["1G", "6M"], ids=["room", "full"])
@pytest.mark.parametrize("fault", [None, "to_host", "to_device"])
def test_no_page_moves_unless_a_trial_copy_comes_back_whole(machine, card, fault):
    machine.cards = card
    reply = run(machine, "sleep_once", 4, SIMGPU_BAD_COPIES=fault, POOL_OVERHEAD=0)
    assert reply["moved_bytes"] == (0 if fault else 4 * MIB)
    assert not fault or "changed the bytes of a page" in reply["reason"]


@pytest.mark.parametrize("mib", range(0, JOB_MIB, 2))
def test_the_host_limit_stops_a_sleep_at_any_page(root, mib):
    reason = root.stops_at(mib, POOL_HOST_LIMIT=f"{mib + 1}M")
    assert reason == "POOL_HOST_LIMIT is reached"


def test_the_default_limit_is_half_of_what_is_available(root):
    root.write("proc/meminfo", meminfo(20, 17))
    assert "POOL_HOST_LIMIT" in root.stops_at(8)


def test_a_tenth_of_the_host_is_left_whatever_the_limit(root):
    root.write("proc/meminfo", meminfo(1000, 107))
    assert root.stops_at(6, POOL_HOST_LIMIT="1G") == "the host is short of memory"


def test_nothing_is_copied_to_a_host_of_unknown_size(root):
    (root.folder / "proc/meminfo").unlink()
    assert root.stops_at(0) == "/proc/meminfo cannot be read"


def test_memory_that_others_take_meanwhile_stops_the_sleep(machine, root):
    (machine.folder / "later").write_text(meminfo(10_000, 900))
    reply = root.run("replace_a_file_while_falling_asleep", "root/proc/meminfo")
    assert reply["reason"] == "the host is short of memory"
    assert 0 < reply["sleeping_bytes"] <= 64 * MIB


V1 = ("sys/fs/cgroup/memory", "memory.usage_in_bytes", "total_inactive_file")
V2 = ("sys/fs/cgroup", "memory.current", "inactive_file")


@pytest.mark.parametrize("level", ["", "a", "a/b"], ids=["top", "parent", "own"])
@pytest.mark.parametrize(
    ("line", "limit", "none", "files"),
    [
        ("4:memory:/a/b", "memory.limit_in_bytes", (1 << 63) - 4096, V1),
        ("0::/a/b", "memory.max", "max", V2),
        ("0::/a/b", "memory.high", "max", V2),
    ],
    ids=["v1", "v2", "v2-high"],
)
def test_each_enclosing_cgroup_keeps_a_tenth(root, line, limit, none, files, level):
    top, usage, inactive = files
    root.write("proc/self/cgroup", f"5:cpu:/elsewhere\n{line}\n")
    root.write(f"{top}/a/b/{limit}", f"{none}\n")
    root.write(f"{top}/a/b/{usage}", "0\n")
    root.write(f"{top}/{level}/{limit}", f"{1000 * MIB}\n")
    root.write(f"{top}/{level}/{usage}", f"{995 * MIB}\n")
    root.write(f"{top}/{level}/memory.stat", f"anon 1\n{inactive} {100 * MIB}\n")
    assert root.stops_at(4) == "the job's cgroup is short of host memory"


def test_a_cgroup_with_no_limit_is_no_obstacle(root):
    root.write("proc/self/cgroup", "0::/a\n")
    root.write("sys/fs/cgroup/a/memory.max", "max\n")
    assert root.run()["done"]
