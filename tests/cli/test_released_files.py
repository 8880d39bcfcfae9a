"""Files that a released version wrote. See tests/fixtures/README.md."""

import gzip
import json

import pytest
from records import MIB
from support.build import CHECKOUT

FOLDER = CHECKOUT / "tests/fixtures/25a4d67"
# Sentences for people may be reworded, and the reader names its own version.
MAY_CHANGE = {"text", "advice", "version"}


def leaves(value, path=()):
    """Each plain value and empty container of a JSON document, by its path."""
    if not value or not isinstance(value, (dict, list)):
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        inner: leaf
        for key, member in members
        for inner, leaf in leaves(member, (*path, key)).items()
    }


def types(document):
    return {path: type(leaf) for path, leaf in leaves(document).items()}


def values(document):
    found = leaves(document)
    return {path: found[path] for path in found if path[-1] not in MAY_CHANGE}


def assert_keeps(today, released):
    """Later releases may add fields."""
    assert {path: today.get(path, "missing") for path in released} == released


def stored(name):
    return json.loads((FOLDER / name).read_text())


@pytest.fixture
def state_file(tmp_path):
    path = tmp_path / "released" / "killed.state"
    path.parent.mkdir()
    path.write_bytes(gzip.decompress((FOLDER / "killed.state.gz").read_bytes()))
    return path


@pytest.mark.parametrize("name", ["log", "pytorch", "killed"])
def test_a_log_or_state_file_gives_the_report_that_it_gave(vrampool, state_file, name):
    path = state_file if name == "killed" else FOLDER / f"{name}.jsonl"
    today, released = vrampool.report(path), stored(f"{name}.report.json")
    assert today["stderr"] == ""
    assert len(today["rows"]) == len(released["rows"])
    assert_keeps(values(today), values(released))
    assert_keeps(types(today), types(released))


def test_a_trace_replays_to_the_figures_in_its_own_jobs_log(vrampool):
    played = vrampool.replay(FOLDER / "trace.csv", "--simulate", "4G,8G")
    assert played["fits"] and played["data_intact"]
    assert played["events"] == played["events_played"] == 17
    assert played["peak_live_bytes"] == 1200 * MIB + 3000

    def figures(device):
        names = ["live_bytes", "peak_live_bytes", "allocations", "frees"]
        return [device[name] for name in names]

    summary = json.loads((FOLDER / "log.jsonl").read_text().splitlines()[-1])
    assert [figures(device["pool"]) for device in played["devices"]] == [
        figures(device) for device in summary["devices"]
    ]


@pytest.mark.unsanitized("the doctor's workers replace the preloads")
def test_the_doctor_keeps_each_field_and_check_and_its_costs_load(vrampool):
    def by_check(report):
        return {**report, "checks": {check["id"]: check for check in report["checks"]}}

    costs = {"SIMGPU_COSTS": FOLDER / "doctor.json"}
    done = vrampool("doctor", "--simulate", "4G,4G", "--json", env=costs)
    assert done.returncode == 0, done.stderr
    today, released = json.loads(done.stdout), stored("doctor.json")
    assert_keeps(types(by_check(today)), types(by_check(released)))
    assert_keeps(leaves(today["costs"]), leaves(released["costs"]))
