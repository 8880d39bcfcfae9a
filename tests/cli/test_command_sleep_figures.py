"""The readers, given logs and state files of jobs that slept or spilled."""

import gzip
import json
import struct

import pytest
from records import GIB, MIB, NASTY, device, job, kinds, record, slept, totals, write
from support.build import CHECKOUT


def report_of(vrampool, tmp_path, lines):
    path = write(tmp_path / "log.jsonl", lines)
    return vrampool.report(path), vrampool("report", path).stdout


def test_a_job_that_slept_is_healthy_and_what_stayed_is_named(vrampool, tmp_path):
    report, text = report_of(vrampool, tmp_path, slept())
    (row,) = report["rows"]
    assert kinds(row) == ["room_to_spare"] and row["leaks"] is False
    assert (row["sleep_mode"], row["priority"]) == ("auto", "low")
    assert (row["sleep"]["sleeps"], row["sleep"]["asleep_seconds"]) == (1, 20)
    assert "1 sleep, 1 wake; 20.0 s asleep\n" in text
    assert "did not sleep  100.0 MiB mapped by the job itself. " in text
    assert "expandable_segments" in row["sleep"]["staying"][0]["advice"]


def test_spill_is_a_problem_and_long_waits_are_a_remark(vrampool, tmp_path):
    report, text = report_of(vrampool, tmp_path, slept(waited=8, spilled=2 * GIB))
    spill, waits = report["rows"][0]["findings"]
    assert (spill["kind"], spill["level"]) == ("spill", "problem")
    assert (waits["kind"], waits["level"]) == ("waits", "remark")
    assert spill["advice"].startswith("11.00 GiB of room")
    assert "SPILLED        up to 2.00 GiB was served from host memory" in text
    assert "of which it waited 8.0 s for room" in text
    assert "waits" not in kinds(report_of(vrampool, tmp_path, slept(1))[0]["rows"][0])


def test_a_log_that_stops_at_a_sleep_has_its_totals(vrampool, tmp_path):
    lines = slept()
    end = next(i for i, line in enumerate(lines) if '"type": "sleep"' in line)
    report, text = report_of(vrampool, tmp_path, lines[: end + 1])
    assert report["rows"][0]["sleep"]["state"] == "asleep"
    assert "; last seen asleep" in text


def test_a_log_without_the_fields_gets_no_word_of_them(vrampool, tmp_path):
    report, text = report_of(vrampool, tmp_path, job([GIB] * 3))
    (row,) = report["rows"]
    assert row["sleep"] is row["sleep_mode"] is None
    assert row["sleeping_bytes"] == row["peak_spilled_bytes"] == 0
    assert not {"sleep", "asleep", "spilled", "host"} & set(text.split())


@pytest.mark.parametrize(
    ("fields", "of_device"),
    [
        ({"sleep": 3}, {}),
        ({"sleep": totals(sleeps=-1)}, {}),
        ({"sleep": totals(waited_seconds=1e300)}, {}),
        ({"sleep": totals(state=7)}, {}),
        ({"sleep": totals(staying={"reason": "array"})}, {}),
        ({"sleep": totals(staying=[{"bytes": "many"}])}, {}),
        ({}, {"spilled_bytes": "2G"}),
        ({}, {"sleeping_bytes": 2**64}),
    ],
)
def test_a_damaged_field_costs_only_its_record(vrampool, tmp_path, fields, of_device):
    *lines, summary = slept()
    bad = record("sample", 40.5, devices=[device(19 * GIB, **of_device)], **fields)
    report, _ = report_of(vrampool, tmp_path, [*lines, bad, summary])
    assert len(report["stderr"].splitlines()) == 1
    assert report["rows"][0]["samples"] == 40


def test_words_of_a_later_release_and_odd_figures_are_taken(vrampool, tmp_path):
    staying = [{"reason": NASTY, "bytes": 2**56}] * 40
    odd = totals(state="dozing", sleeps=2, wakes=1, waited_seconds=9e9, staying=staying)
    last = device(0, spilled_bytes=2**56, peak_spilled_bytes=1, sleeping_bytes=None)
    lines = [record("summary", 1, sleep=odd, devices=[last])]
    report, text = report_of(vrampool, tmp_path, lines)
    (row,) = report["rows"]
    assert report["stderr"] == "" and row["sleep"]["state"] == "asleep"
    assert row["peak_spilled_bytes"] == 2**56
    assert "64.00 PiB for another reason" in text and "\x1b" not in text


SLEEPING_BYTES_AT = 2048 + 144


@pytest.mark.parametrize("value", [0, 64 * MIB, 2**64 - 1])
def test_a_released_state_file_is_read_whatever_its_padding(vrampool, value):
    stored = CHECKOUT / "tests/fixtures/25a4d67/killed.state.gz"
    data = bytearray(gzip.decompress(stored.read_bytes()))
    struct.pack_into("=Q", data, SLEEPING_BYTES_AT, value)
    vrampool.state.mkdir()
    (vrampool.state / "killed.state").write_bytes(data)
    rows = json.loads(vrampool("top", "--all", "--json").stdout)["rows"]
    (row,) = [row for row in rows if row["device"] == 0]
    assert (row["state"], row["sleeping_bytes"]) == ("killed", min(value, 2**56))
    assert (row["sleep"] is None) == (value == 0)
    # A dead process has nothing on the host.
    assert "asleep" not in vrampool("top", "--all").stdout
