"""Real nvitop, watching jobs that share two simulated cards."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support.build import BUILD
from support.member import Member
from support.processes import clean_environment, started

MIB = 1 << 20
GIB = 1 << 30
CONTEXT_BYTES = 300 * MIB
VIEW = Path(__file__).with_name("jobs") / "nvitop_view.py"

with_and_without_the_pool = pytest.mark.parametrize(
    "options", [[], ["--no-pool"]], ids=["pool", "no_pool"]
)


class Host:
    """`--simulate` gives each run its own cards, so shared ones need variables."""

    def __init__(self, folder, stack):
        self.programs = Path(os.environ["FRAMEWORKS_DIR"]) / "nvitop/bin"
        self.stack = stack
        (folder / "cards").mkdir()
        self.settings = {
            "LD_LIBRARY_PATH": BUILD / "src/simgpu",
            "SIMGPU_CARDS": "24G,8G",
            "SIMGPU_STATE": folder / "cards",
            "SIMGPU_CONTEXT_BYTES": CONTEXT_BYTES,
            "POOL_STATE_DIR": folder / "state",
            "POOL_LOG": folder / "log.jsonl",
        }

    def job(self, options, card, mib, **settings):
        """Holds that much of a card until the test ends."""
        # `vrampool run` would fork, and the test needs the job's own id.
        if "--no-pool" not in options:
            settings["LD_PRELOAD"] = BUILD / "libvrampool.so"
        variables = {**self.settings, "CUDA_VISIBLE_DEVICES": card, **settings}
        program = max((BUILD / "tests/e2e").glob("jobs1[0-9]"))
        process = started([program, "member"], env=clean_environment(variables))
        member = Member(self.stack.enter_context(process))
        assert member("take", mib)
        return member

    def output(self, options, program, *arguments, **settings):
        run = [BUILD / "vrampool", "run", *options, "--"]
        done = subprocess.run(
            [*run, self.programs / program, *arguments],
            env=clean_environment({**self.settings, **settings}),
            capture_output=True,
            text=True,
        )
        # nvitop goes on without a call that is missing, and says so on stderr.
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def view(self, options, *arguments, **settings):
        return json.loads(self.output(options, "python", VIEW, *arguments, **settings))


@pytest.fixture
def host(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Host(tmp_path, stack)


def listing(pid, mib):
    return {str(pid): ["C", CONTEXT_BYTES + mib * MIB]}


def memory(card):
    return card["memory_total"], card["memory_used"], card["memory_free"]


@with_and_without_the_pool
def test_it_describes_the_cards_and_invents_no_reading(host, options):
    view = host.view([*options, "--simulate", "2G,1G"], CUDA_VISIBLE_DEVICES=1)
    assert view["missing_calls"] == []
    assert (view["cuda_version"], view["visible"]) == ("13.0", [1])
    assert list(map(memory, view["cards"])) == [(2 * GIB, 0, 2 * GIB), (GIB, 0, GIB)]
    for index, card in enumerate(view["cards"]):
        assert card["index_by_uuid"] == card["index_by_bus_id"] == index
        assert (card["name"], card["compute_mode"]) == ("Simulated GPU", "Default")
        assert card["cuda_compute_capability"] == [8, 0]
        assert card["nvlink_link_count"] == card["max_mig_device_count"] == 0
        readings = "temperature", "fan_speed", "power_usage", "gpu_utilization"
        assert {card[name] for name in readings} == {"N/A"}


@with_and_without_the_pool
def test_it_lists_each_job_on_its_card_while_it_lives(host, options):
    first = host.job(options, card=0, mib=1024)
    second = host.job(options, card=0, mib=512)
    third = host.job(options, card=1, mib=256)
    large, small = host.view(options)["cards"]
    assert large["processes"] == {
        **listing(first.process.pid, 1024),
        **listing(second.process.pid, 512),
    }
    assert large["memory_used"] == 2 * CONTEXT_BYTES + 1536 * MIB
    assert small["processes"] == listing(third.process.pid, 256)

    first.kill()
    large, _ = host.view(options)["cards"]
    assert large["processes"] == listing(second.process.pid, 512)
    assert large["memory_used"] == CONTEXT_BYTES + 512 * MIB


@with_and_without_the_pool
def test_the_command_prints_the_cards_and_the_job(host, options):
    pid = host.job(options, card=1, mib=1024).process.pid
    screen = host.output(options, "nvitop", "--once")
    assert re.search(r"0 +Simulated GPU .*00000000:01:00.0.*\n.* 0B / 24.00GiB", screen)
    assert re.search(r"1 +Simulated GPU .*\n.* 1324MiB / 8192MiB", screen)
    assert re.search(rf" 1 +{pid} C .* 1324MiB ", screen)


def test_from_outside_a_capped_job_is_on_the_whole_card(host):
    job = host.job([], card=0, mib=1024, POOL_LIMIT="4G")
    card, _ = host.view(["--no-pool"])["cards"]
    used_bytes = CONTEXT_BYTES + GIB
    assert memory(card) == (24 * GIB, used_bytes, 24 * GIB - used_bytes)
    assert card["processes"] == listing(job.process.pid, 1024)


def test_from_inside_a_capped_job_the_card_is_its_share(host):
    host.job([], card=0, mib=2048)
    view = host.view([], "1024", POOL_LIMIT="4G")
    card, _ = view["cards"]
    used_bytes = CONTEXT_BYTES + GIB
    assert memory(card) == (4 * GIB, used_bytes, 4 * GIB - used_bytes)
    assert card["processes"][str(view["pid"])] == ["C", used_bytes]
