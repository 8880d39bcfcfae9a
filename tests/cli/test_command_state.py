"""State files, and what `run`, `report`, `top` and `metrics` make of them."""

import fcntl
import os
import pty
import re
import signal
import struct
import termios
import time

import pytest
from records import GIB, MIB, kinds
from support.processes import started

UPDATED_OFFSET = 32


def kill_worker(vrampool, *steps, flags=(), **options):
    return vrampool(*vrampool.worker(*steps, "die=SIGKILL", flags=flags), **options)


def backdate(file, seconds):
    then = time.time() - seconds
    with file.open("r+b") as stream:
        stream.seek(UPDATED_OFFSET)
        stream.write(struct.pack("=Q", int(then * 1000)))
    os.utime(file, (then, then))


def series(text):
    """Each metric's values, as {labels: value}."""
    found = {}
    for name, labels, value in re.findall(r"^vrampool_(\w+)(.*) (\S+)$", text, re.M):
        found.setdefault(name, {})[labels] = float(value)
    return found


@pytest.mark.parametrize("name", ["SIGKILL", "SIGUSR1"])
def test_run_prints_a_killed_jobs_figures(vrampool, name):
    done = vrampool(*vrampool.worker("hold=100", "touch=400", f"die={name}"))
    assert done.returncode == -getattr(signal, name)
    assert "peak 500.0 MiB live" in done.stderr and "last 100.0 MiB" in done.stderr

    (row,) = vrampool.report(done.stderr.split()[-1])["rows"]
    assert (row["state"], row["peak_live_bytes"]) == ("killed", 500 * MIB)


def test_run_is_silent_about_other_jobs_and_with_the_log_off(vrampool):
    assert kill_worker(vrampool, "hold=1", flags=["--log-level", "off"]).stderr == ""
    assert "without a summary" not in vrampool(*vrampool.worker("hold=1")).stderr
    assert len(list(vrampool.state.glob("*.state"))) == 1


def test_a_killed_rank_is_completed_from_the_state_folder(vrampool, tmp_path):
    flags = ["--log", f"{tmp_path}/logs/%r.jsonl"]
    vrampool(*vrampool.worker("touch=900", flags=flags), env={"RANK": "0"})
    kill_worker(vrampool, "touch=300", "await_state", flags=flags, env={"RANK": "1"})
    kill_worker(vrampool, "hold=1")

    rows = vrampool.report(tmp_path / "logs")["rows"]
    assert [(row["rank"], row["state"], row["peak_live_bytes"]) for row in rows] == [
        (1, "killed", 300 * MIB),
        (0, "exited", 900 * MIB),
    ]
    assert kinds(rows[0])[0] == "killed"
    assert rows[0]["details"]["holders"][0]["library"] == "libsteady.so"
    assert len(vrampool.report(vrampool.state, tmp_path / "logs")["rows"]) == 3

    elsewhere = {"POOL_STATE_DIR": str(tmp_path / "none")}
    done = vrampool("report", tmp_path / "logs", env=elsewhere)
    assert "(rank 1) left no figures" in done.stdout


def test_only_old_files_of_dead_processes_are_pruned(vrampool):
    kill_worker(vrampool, "hold=1")
    (old,) = vrampool.state.glob("*.state")
    kill_worker(vrampool, "hold=1")
    (recent,) = set(vrampool.state.glob("*.state")) - {old}
    backdate(old, 8 * 86400)
    backdate(recent, 6 * 86400)
    vrampool(*vrampool.worker("hold=1", "await_state"))
    assert list(vrampool.state.glob("*.state")) == [recent]


def test_top_lists_a_cards_processes_largest_first(vrampool):
    assert "No process" in vrampool("top").stdout
    kill_worker(vrampool, "hold=7")
    small = vrampool.paused_worker("hold=1024")
    large = vrampool.paused_worker("hold=3072", env={"RANK": "5"})
    with small as small_pid, large as large_pid:
        card, _, *rows = vrampool("top").stdout.splitlines()
        everything = vrampool("top", "--all", vrampool.state).stdout
    assert "4.00 GiB of 8.00 GiB held (50%)" in card
    assert [row.split()[:5] for row in rows] == [
        [str(large_pid), "5", "0", "3.00", "GiB"],
        [str(small_pid), "-", "0", "1.00", "GiB"],
    ]
    assert card in everything and everything.count(" killed ") == 1
    assert "No process" in vrampool("top").stdout


@pytest.mark.parametrize("ending", ["key", "signal"])
def test_top_follows_changes_and_restores_the_terminal(vrampool, ending):
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)

    def read_until(text):
        seen = b""
        while text not in seen:
            seen += os.read(ours, 4096)

    with started(
        [vrampool.path, "top", "--interval", "50ms"],
        env=vrampool.environment(TERM="xterm"),
        stdin=theirs,
        stdout=theirs,
    ) as top:
        read_until(b"No process")
        with vrampool.paused_worker("hold=123"):
            read_until(b"123.0 MiB")
        if ending == "key":
            os.write(ours, b"q")
        else:
            top.terminate()
        read_until(b"\x1b[?1049l")
        top.wait()
    assert top.returncode == (0 if ending == "key" else -signal.SIGTERM)
    assert termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)


def test_metrics_give_the_living_and_the_lately_killed(vrampool):
    kill_worker(vrampool, "hold=9")
    backdate(next(vrampool.state.glob("*.state")), 7200)
    kill_worker(vrampool, "hold=50")
    job = {"SLURM_JOB_ID": 'a"b\\c\nd'}
    with vrampool.paused_worker("hold=300", flags=["--limit", "2G"], env=job) as pid:
        found = series(vrampool("metrics").stdout)
    assert sorted(found["process_up"].values()) == [0, 1]
    assert sorted(found["peak_live_bytes"].values()) == [50 * MIB, 300 * MIB]
    ((labels, live),) = found["live_bytes"].items()
    assert live == 300 * MIB and found["cap_bytes"][labels] == 2 * GIB
    assert f'pid="{pid}"' in labels and r'job_id="a\"b\\c?d"' in labels
    assert 'library="libsteady.so"' in next(iter(found["library_live_bytes"]))


def test_no_series_is_repeated(vrampool):
    kill_worker(vrampool, "hold=1", "leak=2", "await_state=leaky")
    (file,) = vrampool.state.glob("*.state")
    data = file.read_bytes().replace(b"libsteady.so", b"lib\xc2\x80same.so")
    file.write_bytes(data.replace(b"libleaky.so", b"lib\xe9same.so"))
    with file.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        text = vrampool("metrics", vrampool.state, vrampool.state).stdout
    names = [line.rpartition(" ")[0] for line in text.splitlines() if line[0] != "#"]
    assert len(names) == len(set(names))
    assert sorted(series(text)["library_live_bytes"].values()) == [MIB, 2 * MIB]


def test_run_prints_the_figures_of_a_job_that_closed_its_stderr(vrampool):
    done = vrampool(*vrampool.worker("hold=100", "close=2"))
    assert "could not write its summary" in done.stderr
    assert "peak 100.0 MiB live" in done.stderr


def test_the_metrics_file_is_replaced_and_not_rewritten(vrampool, tmp_path):
    file = tmp_path / "collector" / "vrampool.prom"
    done = vrampool("metrics", "--output", file)
    assert done.returncode == 71 and "No such file" in done.stderr

    file.parent.mkdir()
    file.write_text("old")
    with file.open() as reader:
        assert vrampool("metrics", "--output", file, umask=0o022).stdout == ""
        assert reader.read() == "old"
    assert "scan_timestamp_seconds" in series(file.read_text())
    assert file.stat().st_mode & 0o777 == 0o644
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("command", ["top", "metrics"])
def test_a_damaged_state_file_costs_only_a_warning(vrampool, command):
    with vrampool.paused_worker("hold=1") as pid:
        (file,) = vrampool.state.glob("*.state")
        (vrampool.state / "cut.state").write_bytes(file.read_bytes()[:3000])
        (vrampool.state / "new.state").touch()
        os.mkfifo(vrampool.state / "pipe.state")
        done = vrampool(command)
    assert done.returncode == 0 and str(pid) in done.stdout
    (warning,) = done.stderr.splitlines()
    assert "cut.state: this state file is cut off" in warning
    assert vrampool(command, vrampool.state / "none").returncode == 65
