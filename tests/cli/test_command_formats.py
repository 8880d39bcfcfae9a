"""Gzip, the profiler's traces, and files of other kinds."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import tarfile
import zipfile

import pytest
from records import MIB, record

CSV = b"op,id,bytes,stream\nalloc,1,2097152,0\nalloc,2,4194304,0\n"
EVENTS = [
    {"action": action, "addr": 1 << 40, "size": 6 * MIB}
    for action in ["alloc", "free_completed"]
]
SNAPSHOT = pickle.dumps({"segments": [], "device_traces": [EVENTS]})


def memory(at, address, mib, live_mib, held_mib=100, name="[memory]", device_type=1):
    arguments = {
        "Device Type": device_type,
        "Device Id": 0 if device_type else -1,
        "Addr": address << 30,
        "Bytes": mib * MIB,
        "Total Allocated": live_mib * MIB,
        "Total Reserved": held_mib * MIB,
    }
    return {"ph": "i", "name": name, "ts": 7e12 + at / 8, "args": arguments}


def profile(*events):
    others = [{"ph": "X", "name": "aten::empty", "ts": 1, "args": {}}]
    return json.dumps({"schemaVersion": 1, "traceEvents": [*others, *events]}).encode()


def archive(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        entry = zipfile.ZipInfo(name)
        entry.extra = b"FB\0\0"
        file.writestr(entry, CSV)
    return content.getvalue()


@pytest.fixture
def save(tmp_path):
    def write(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return write


@pytest.mark.parametrize(
    "content", [CSV, SNAPSHOT, profile(memory(1, 1, 6, 6))], ids=range(3)
)
def test_each_format_may_be_gzipped(vrampool, save, content):
    members = gzip.compress(content[:1]) + gzip.compress(content[1:])
    for packed in content, gzip.compress(content), members:
        named = vrampool.replay(save(packed), "--simulate", "1G")
        with save(packed).open("rb") as file:
            piped = vrampool.replay("-", "--simulate", "1G", stdin=file)
        assert named["peak_live_bytes"] == piped["peak_live_bytes"] == 6 * MIB

    whole = gzip.compress(content)
    for packed, cause in [
        (whole[:12], "cut off"),
        (whole[:-12], "cut off"),
        (whole[:-2], "cut off"),
        (whole[:-8] + bytes(8), "damaged"),
    ]:
        done = vrampool("replay", save(packed), "--simulate", "1G")
        assert (done.returncode, done.stdout) == (65, "")
        assert f"the gzip data is {cause}" in done.stderr


def test_a_report_reads_gzipped_logs(vrampool, save):
    lines = [record("start", pid=pid).encode() for pid in (1, 2)]
    plain = vrampool.report(save(b"".join(lines)))
    path = save(b"".join(map(gzip.compress, lines)))
    assert vrampool.report(path) == plain
    with path.open("rb") as file:
        assert vrampool.report("-", stdin=file) == plain


def test_a_profile_is_put_in_order_and_recovers_its_start(vrampool, save):
    # Of the 50 MiB that were live, it frees 20 and never names the rest.
    events = [memory(3, 2, 12, 42), memory(1, 1, 10, 60), memory(2, 9, -20, 40)]
    events += [memory(2.5, 1, -10, 30), memory(2, 5, 900, 900, device_type=0)]
    result = vrampool.replay(save(profile(*events)), "--what-if")
    assert result["peak_live_bytes"] == 60 * MIB
    assert result["recorded_peak_held_bytes"] == 100 * MIB
    assert "with 50.0 MiB live" in result["unseen"][0]["message"]


def test_a_profiles_last_refusal_is_counted(vrampool, save):
    events = [memory(1, 1, 20, 50), memory(2, 0, 200, 50, name="[OutOfMemory]")]
    result = vrampool.replay(save(profile(*events)), "--find-card")
    assert result["search"]["smallest_bytes"] == 250 * MIB
    assert "when it needed 250.0 MiB in all" in result["unseen"][0]["message"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (profile(), "profile_memory=True"),
        (profile(memory(1, 1, 6, 6, device_type=0)), "only of the CPU"),
        (profile({"name": "[memory]", "args": {}}), ":2: this memory event lacks"),
        (profile(memory(1, 1, 6, 6))[:-20], "JSON is cut off"),
        (b'{"weights": []}', "neither a profiler trace"),
        (b'{"schema":1,"type":"start"}\n', "`vrampool report` reads"),
        (archive("model/data.pkl"), "from torch.save"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "from torch.save"),
        (archive("trace.csv"), "unzip"),
        (gzip.compress(tarfile.TarInfo("trace.csv").tobuf()), "tar archive"),
        (gzip.compress(gzip.compress(CSV)), "gzipped twice"),
        (bz2.compress(CSV), "bunzip2"),
        (lzma.compress(CSV), "unxz"),
        (b"<!DOCTYPE html>\n", "web page"),
        (b"\x01\x02\0\x03", "binary file of an unknown kind"),
    ],
    ids=range(15),
)
def test_a_file_that_is_no_trace_is_named(vrampool, save, content, cause):
    done = vrampool("replay", save(content))
    assert done.returncode == 65
    assert cause in done.stderr
