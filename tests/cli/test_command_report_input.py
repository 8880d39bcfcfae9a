"""`vrampool report`: logs as they really arrive, and files that are no logs."""

import gzip
import json
import random
import resource

import pytest
from records import CLEANED, GIB, MIB, NASTY, device, job, record, write

LINES = job([GIB, 3 * GIB, 2 * GIB])
WHOLE = "".join(LINES)


@pytest.mark.parametrize(
    ("text", "flaw"),
    [
        (WHOLE[:-40], "cut off or damaged (line 5)"),
        (LINES[0] + LINES[1][:90] + "".join(LINES[2:]), "cut off or damaged (line 2)"),
        (WHOLE.replace("\n", "\r\n"), "5 lines with CRLF"),
        (
            "epoch 1\n{'loss': 1}\n" + '{"loss": 1}\n' + WHOLE,
            "3 lines with other output",
        ),
        ("".join(f"[rank0]: {line}" for line in LINES), "5 lines with other output"),
        ("10%|#\r" * 400_000 + WHOLE, "1 line with other output"),
        ("x" * 3 * MIB + "\n" + WHOLE, "over the limit of 1 MiB"),
        ('{"schema":1,"a":' + "[" * 500_000 + "\n" + WHOLE, "limit of 16 levels"),
        ('{"schema":' * 100_000 + "\n" + WHOLE, "limit of 16 levels"),
        (WHOLE + "\0" * 4096, "1 line with other output"),
        (record("sample", devices=[device("9")]) + WHOLE, "damaged (line 1)"),
        (record("sample", devices=[device(-1)]) + WHOLE, "damaged (line 1)"),
        (record("sample", devices=[{"device": 0}]) + WHOLE, "damaged (line 1)"),
        ("hello\r\n" + WHOLE[:-40], "other output (line 1); 1 line with a record"),
    ],
    ids=range(14),
)
def test_a_flawed_log_gives_its_figures_and_one_warning(vrampool, tmp_path, text, flaw):
    report = vrampool.report(write(tmp_path / "log", [text]))
    assert [row["peak_live_bytes"] for row in report["rows"]] == [3 * GIB]
    (warning,) = report["stderr"].splitlines()
    assert "warning" in warning and flaw in warning


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + WHOLE,
        WHOLE.rstrip(),
        WHOLE.replace("\n", "\r"),
        WHOLE.replace("\n", "\n\n"),
        "".join(json.dumps(json.loads(line), sort_keys=True) + "\n" for line in LINES),
        WHOLE + record("later_type", 9, news=[1]),
    ],
    ids=["bom", "no-last-newline", "cr", "blank-lines", "sorted-keys", "later-type"],
)
def test_harmless_differences_give_the_same_report(vrampool, text):
    report = vrampool.report("-", input=text)
    assert report["stderr"] == ""
    assert report["rows"][0]["peak_live_bytes"] == 3 * GIB
    assert report["rows"][0]["state"] == "exited"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (WHOLE.replace('"schema": 1', '"schema": 2').encode(), "newer schema 2"),
        (b"vrampool[12]: device 0: peak 1 GiB live\n", "POOL_LOG_FORMAT=json"),
        (b"op,id,bytes,stream\n", "no vrampool log"),
        (b'{"schema": 7, "name": "other"}\n', "no vrampool log"),
        (b"", "empty"),
        (b"\x7fELF\0\0", "binary file"),
        (gzip.compress(WHOLE.encode())[:-9], "gzip data is cut off"),
        (WHOLE.encode("utf-16"), "UTF-16"),
        (b"vrpstate\2\0\0\0", "newer version 2"),
        (b"vrpstate\1\0\0\0", "cut off or damaged"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_used_says_why(vrampool, tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    done = vrampool("report", tmp_path / "file")
    assert (done.returncode, done.stdout) == (65, "")
    (message,) = done.stderr.splitlines()
    assert cause in message and str(tmp_path / "file") in message


def test_missing_files_and_folders_without_logs_are_named(vrampool, tmp_path):
    assert "No such file" in vrampool("report", tmp_path / "none").stderr
    assert "holds no vrampool log" in vrampool("report", vrampool.scratch).stderr
    vrampool(*vrampool.worker("hold=1", flags=["--log", f"{tmp_path}/text/"]))
    done = vrampool("report", tmp_path / "text")
    assert done.returncode == 65
    assert "needs JSON" in done.stderr


def test_too_many_processes_are_refused(vrampool):
    text = "".join(record("start", pid=pid) for pid in range(16385))
    done = vrampool("report", "-", input=text)
    assert done.returncode == 65
    assert "at most 16384 processes" in done.stderr


def test_names_stay_text(vrampool, tmp_path):
    lines = job([GIB], {"host": NASTY}, command=NASTY) + job([GIB], library="\x1b[1m")
    log = write(tmp_path / "log", lines)
    row = vrampool.report(log)["rows"][0]
    assert (row["host"], row["command"]) == (CLEANED, CLEANED)
    text = vrampool("report", log).stdout
    assert CLEANED in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.unsanitized("a sanitizer maps far more")
def test_memory_does_not_grow_with_the_log(vrampool, tmp_path):
    limit = 24 * MIB
    padding = "x" * 1000
    lines = (record("sample", i, devices=[device(i)], x=padding) for i in range(30_000))
    log = write(tmp_path / "log", lines)
    assert log.stat().st_size > limit
    report = vrampool.report(
        log, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    )
    assert report["rows"][0]["samples"] == 30_000


def test_random_damage_never_crashes(vrampool, tmp_path):
    log = tmp_path / "real.jsonl"
    vrampool(*vrampool.worker("hold=1", "hold=99999", flags=["--log", log]))
    chance = random.Random(1)
    damaged = bytearray(log.read_bytes() * 500)
    for _ in range(2000):
        damaged[chance.randrange(len(damaged))] = chance.choice(b'019e.-"{}[],\xff\n')
    # A damaged schema number would end the reading early.
    log.write_bytes(damaged.replace(b'"schema":9', b'"schema":1'))
    done = vrampool("report", log, "--html", tmp_path / "page.html")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("\n") == 1
