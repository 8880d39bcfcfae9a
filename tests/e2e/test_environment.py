"""Containers, limits, locales and other libraries' pointers."""

import os
import shutil
import subprocess

import pytest
from support.processes import thread_pool

GIB = 1 << 30


def test_every_kind_of_pointer_can_be_freed_either_way(machine, backing, free_mode):
    machine.job(
        "every_kind_of_pointer_can_be_freed_either_way",
        POOL_BACKING=backing,
        POOL_FREE=free_mode,
    )


def test_failed_retains_and_a_second_run_leave_no_stale_charge(machine, backing):
    for _ in range(2):
        machine.job(
            "retains_and_releases_that_sometimes_fail_leave_no_charge",
            POOL_BACKING=backing,
            POOL_LIMIT="1G",
        )


@pytest.mark.unsanitized("a sanitizer's runtime takes that lock itself")
def test_a_child_never_inherits_the_loaders_lock_from_us(machine):
    machine.job("a_child_never_inherits_the_loaders_lock_from_us")


def test_a_card_chosen_by_uuid_gets_its_own_cap(machine):
    machine.cards = "2G,4G,8G"
    uuids = machine.job("name_each_card").stdout.split()
    machine.job("use_a_little_memory", CUDA_VISIBLE_DEVICES=uuids[2], POOL_FRACTION=0.5)
    assert machine.device()["cap_bytes"] == 4 * GIB


def test_200_jobs_start_with_no_writable_state_folder(machine):
    nowhere = machine.folder / "file" / "folder"
    nowhere.parent.touch()

    def start(_):
        done = machine.job(
            "use_a_little_memory",
            POOL_LOG=None,
            SIMGPU_STATE=None,
            POOL_STATE_DIR=nowhere,
        )
        return done.stderr

    with thread_pool(16) as threads:
        logs = list(threads.map(start, range(16 if machine.is_sanitized else 200)))
    assert all("cannot keep a state file" in log and "peak" in log for log in logs)


@pytest.mark.unsanitized("a sanitizer reserves terabytes")
def test_a_limit_on_address_space_is_enough(machine):
    script = f"ulimit -v {4 << 20}; exec {machine.jobs} use_a_little_memory"
    machine.run("sh", "-c", script, POOL_BACKING="vmm")
    assert machine.device()["backing"] == "vmm"


def test_without_nvml_the_cap_gives_plain_out_of_memory(machine):
    machine.job(
        "a_refusal_is_the_runtimes_own_error", SIMGPU_DENY="nvml", POOL_LIMIT="1G"
    )
    assert {record["cause"] for record in machine.records("oom")} == {"cap"}


def test_a_child_is_silent_beside_an_old_driver(machine):
    driver = machine.library.parent / "src/simgpu/libcuda.so.1"
    done = machine.run(
        "true", preload=[machine.library, driver], SIMGPU_DRIVER_VERSION=11030
    )
    assert (done.stdout, done.stderr, machine.log.exists()) == ("", "", False)


@pytest.mark.unsanitized("only a process with one thread can enter a namespace")
def test_a_pid_namespace_changes_no_figure(machine):
    enter = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*enter, "true"], capture_output=True).returncode
    ):
        pytest.skip("needs a PID namespace")
    machine.job("use_a_little_memory")
    outside = machine.device()
    machine.run(*enter, machine.jobs, "use_a_little_memory", SIMGPU_DENY="nvml")
    assert machine.records("summary")[-1]["pid"] == 1
    assert machine.device()["peak_live_bytes"] == outside["peak_live_bytes"] > 0


@pytest.mark.parametrize("fraction", ["0,5", "0.5", "50%"])
def test_a_comma_decimal_locale_changes_no_setting_or_record(machine, fraction):
    source, charmap = machine.folder / "source", machine.folder / "charmap"
    source.write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    characters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    charmap.write_text(f"<code_set_name> ASCII\nCHARMAP\n{characters}END CHARMAP\n")
    locale = machine.folder / "comma"
    if shutil.which("localedef"):
        # It warns of the missing categories, and so does not exit with 0.
        command = ["localedef", "-c", "-i", source, "-f", charmap, locale]
        subprocess.run(command, capture_output=True, env={"PATH": os.environ["PATH"]})
    if not (locale / "LC_NUMERIC").exists():
        pytest.skip("needs localedef")

    done = machine.job(
        "name_the_decimal_point_and_the_cap",
        LOCPATH=machine.folder,
        LC_ALL=None,
        LC_NUMERIC="comma",
        POOL_FRACTION=fraction,
    )
    assert done.stdout.split() == [",", str(12 * GIB)]
    assert machine.device()["cap_bytes"] == 12 * GIB
