"""The kit's command, on the build under test and with no real framework."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support.build import BUILD, CHECKOUT
from support.processes import clean_environment, started, wait_for

pytestmark = [
    pytest.mark.unsanitized("the kit clears the preloads"),
    pytest.mark.unemulated("the kit starts the build's programs itself"),
]
SOURCE = CHECKOUT / "tests/hardware"
ANSWER = """echo '{"computed": {}}' >"$KIT_ANSWERS" """


class Kit:
    def __init__(self, folder):
        self.folder = folder
        shutil.copy(SOURCE / "start.py", folder / "hardware")
        for target in SOURCE / "kit", SOURCE / "jobs":
            (folder / target.name).symlink_to(target)
        (folder / "build").symlink_to(BUILD)
        (folder / "VERSION").write_text("a test's\n")

    def launch(self, *flags, **settings):
        return {
            "args": [sys.executable, self.folder / "hardware", *flags],
            "env": clean_environment(settings),
            "cwd": self.folder,
        }

    def run(self, *flags, status=0, **settings):
        launch = self.launch(*flags, **settings)
        done = subprocess.run(**launch, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr

    def report(self):
        return json.loads((self.folder / "hardware-report/hardware.json").read_text())

    def flags_for_cupy(self, job, has_cupy=True):
        """Flags for the part `cupy` alone, with a shell script for its Python."""
        python = self.folder / "python"
        python.write_text(
            f'#!/bin/sh\n[ "$1" != -c ] || exit {int(not has_cupy)}\n{job}\n'
        )
        python.chmod(0o755)
        return "--simulate", "24G", "--only", "cupy", "--cupy", python


@pytest.fixture
def kit(tmp_path):
    return Kit(tmp_path)


def test_the_doctor_runs_on_its_own_settings(kit):
    kit.run("--simulate", "4G", "--only", "doctor", POOL_DISABLE=1)
    report = kit.report()
    (part,) = report["parts"]
    assert (report["basis"], part["status"]) == ("simulated", "passed")
    assert part["data"]["report"]["card"]["total_bytes"] == 4 << 30


def test_the_simulator_is_never_called_measured(kit):
    kit.run("--only", "doctor", LD_LIBRARY_PATH=BUILD / "src/simgpu")
    assert kit.report()["basis"] == "simulated"


def test_an_absent_framework_is_skipped_visibly(kit):
    kit.run(*kit.flags_for_cupy("", has_cupy=False))
    (part,) = kit.report()["parts"]
    assert part["status"] == "skipped"
    assert "has no cupy; name one with --cupy" in part["checks"][0]["detail"]


def test_a_small_card_is_skipped_visibly(kit):
    kit.run(*kit.flags_for_cupy(ANSWER), "--simulate", "2G")
    assert "GiB free" in kit.report()["parts"][0]["checks"][0]["detail"]


@pytest.mark.parametrize(
    ("job", "verdict", "detail"),
    [
        ("echo broken; exit 1", "skipped", "fails without vrampool too"),
        (
            f"case $LD_PRELOAD in *libvrampool*) echo broken; exit 1; esac; {ANSWER}",
            "failed",
            "status 1\nbroken",
        ),
        (ANSWER, "failed", "no allocation reached vrampool"),
    ],
    ids=["always", "with the pool", "by not using it"],
)
def test_a_failure_is_ours_if_the_job_works_without_us(kit, job, verdict, detail):
    kit.run(*kit.flags_for_cupy(job), status=70 if verdict == "failed" else 0)
    (part,) = kit.report()["parts"]
    assert {check["verdict"] for check in part["checks"]} == {verdict}
    assert detail in part["checks"][0]["detail"]


def test_a_signal_ends_the_jobs_and_leaves_a_report(kit):
    pipe = kit.folder / "pipe"
    os.mkfifo(pipe)
    scratch = kit.folder / "scratch"
    scratch.mkdir()
    flags = kit.flags_for_cupy(f"exec sleep 1000 >'{pipe}'")
    with started(**kit.launch(*flags, TMPDIR=scratch)) as process, pipe.open() as jobs:
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 75
        assert jobs.read() == ""
    assert kit.report()["parts"][0]["status"] == "cut short"
    wait_for(lambda: not os.listdir(scratch))


@pytest.mark.parametrize(
    ("flags", "settings", "status", "message"),
    [
        (["--simulate", "big"], {}, 78, '--simulate "big" is not valid'),
        (["--simulate", "1G", "--out", "VERSION"], {}, 71, "File exists"),
        ([], {"CUDA_VISIBLE_DEVICES": -1}, 69, "there is no usable card"),
    ],
)
def test_a_run_that_cannot_start_says_why(kit, flags, settings, status, message):
    assert message in kit.run(*flags, status=status, **settings)
    assert not (kit.folder / "hardware-report").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "docter"], "'docter' is not one of the parts"),
        (["--deadline", "0"], "'0' is not from 1"),
        (["--torch", "/nowhere"], "'/nowhere' is not a program"),
        (["--simulate", ""], "it is empty"),
        (["operand"], "unrecognized arguments"),
        (["--bundle"], "takes one folder"),
        (["--simulate", "24G", "--bundle", "new"], "no other option"),
        (["--bundle=."], "not an empty folder"),
    ],
)
def test_the_script_refuses_bad_arguments_before_it_builds(tmp_path, flags, message):
    (tmp_path / "precious").touch()
    done = subprocess.run(
        [CHECKOUT / "scripts/hardware", *flags],
        env=clean_environment({"BUILD_DIR": tmp_path / "build"}),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, os.listdir(tmp_path)) == (64, ["precious"])
    assert message in done.stderr
