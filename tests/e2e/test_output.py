"""Our output is kept or accounted for, and never disturbs the job."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import signal
import socket
import struct
import time

import pytest
from support.build import BUILD
from support.processes import started, thread_pool

MIB = 1 << 20
HEADER = "op,id,bytes,stream,device,time_us"
OWN_DATA = "the job's own\n"
EXECS = ["execv", "execve", "execvp", "execvpe", "fexecve", "execl", "execlp", "execle"]


@contextlib.contextmanager
def stepped(machine, options=None, **settings):
    """Gives a function that has a job take steps. Its stderr goes to a file."""
    with (
        (machine.folder / "stderr").open("w") as stderr,
        started(
            [machine.jobs, "follow_steps"],
            env=machine.environment(**settings),
            cwd=machine.folder,
            **{"stderr": stderr, **(options or {})},
        ) as job,
    ):

        def take(*steps):
            for step in steps:
                print(step, file=job.stdin, flush=True)
                assert job.stdout.readline() == "done\n"

        assert job.stdout.readline() == "ready\n"
        yield take
        job.communicate()
    assert job.returncode == 0


def stderr_of(machine):
    return (machine.folder / "stderr").read_text()


def events(text):
    return len(re.findall(r"^(alloc|free)(,\d+){5}\n", text, re.M))


def command(machine, *arguments):
    return machine.run(BUILD / "vrampool", *arguments, preload=[], POOL_LOG=None)


def replay(machine, trace):
    done = command(machine, "replay", "--json", "--simulate", "1G", trace)
    return json.loads(done.stdout)["events"], done.stderr


def rename(path):
    path.rename(f"{path}.1")


def rename_and_create(path):
    rename(path)
    path.touch()


def truncate(path):
    os.truncate(path, 0)


def remove_folder(path):
    shutil.rmtree(path.parent)


rotations = pytest.mark.parametrize(
    "rotate", [rename, rename_and_create, os.remove, truncate, remove_folder]
)


@contextlib.contextmanager
def full_channel(kind, room_bytes=0):
    """The two ends of a pipe or socket whose reader has stalled."""
    ends = os.pipe() if kind == "pipe" else [s.detach() for s in socket.socketpair()]
    os.set_blocking(ends[1], False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(ends[1], b"\n" * 4096)
    os.set_blocking(ends[1], True)
    os.read(ends[0], room_bytes)
    with open(ends[0]) as reader, open(ends[1], "w") as writer:
        yield reader, writer


def stalled_fifo(path):
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 16384)
    os.set_blocking(reader, True)
    return open(reader)


@rotations
@pytest.mark.parametrize("name", ["log.jsonl", "log.txt"])
def test_a_log_follows_its_path(machine, rotate, name):
    log = machine.folder / "logs" / name
    with stepped(machine, POOL_LOG=log) as take:
        take("sample 1")
        rotate(log)
        take("refuse")
    assert re.search(r'"oom".*"summary"|out of memory.*peak', log.read_text(), re.S)
    assert "\0" not in log.read_text() and stderr_of(machine) == ""


@rotations
def test_each_part_of_a_rotated_trace_can_be_replayed(machine, rotate):
    trace = machine.folder / "traces/trace.csv"
    with stepped(machine, POOL_TRACE=trace) as take:
        take("churn 5")
        machine.wait_for(lambda: events(trace.read_text()) == 11)
        first_part = trace.read_text()
        rotate(trace)
        take("free", "churn 3")
    assert "was moved, removed or emptied" in machine.messages()
    count, warnings = replay(machine, trace)
    assert count == 6
    assert "begins mid-run" in warnings and "skipped 1 free " in warnings

    trace.write_text(first_part + trace.read_text())
    count, warnings = replay(machine, trace)
    assert count == 18 and "warning" not in warnings


def test_a_rotated_trace_stays_out_of_anothers_file(machine):
    trace = machine.folder / "trace.csv"
    with stepped(machine, POOL_TRACE=trace) as take:
        machine.wait_for(lambda: events(trace.read_text()) == 1)
        rename(trace)
        trace.write_text(OWN_DATA)
        take("churn 2")
    (beside,) = machine.folder.glob("trace.*.csv")
    assert (trace.read_text(), events(beside.read_text())) == (OWN_DATA, 4)


def test_a_log_that_had_no_room_goes_on_and_says_what_it_lacks(machine):
    reader, writer = os.pipe()
    with stepped(machine, {"stderr": writer}) as take, open(reader) as stderr:
        os.close(writer)
        take(f"limit {machine.log.stat().st_size + 100}", "sample 2")
        said = [json.loads(stderr.readline()) for _ in range(3)]
        take("limit 0")
    assert "cannot write POOL_LOG" in said[0]["text"]
    assert [record["type"] for record in said[1:]] == ["sample", "sample"]
    assert [r["type"] for r in machine.records()] == ["start", "message", "summary"]
    assert "2 records went to stderr" in machine.messages()


def test_a_trace_waits_for_room_and_loses_nothing(machine):
    with stepped(machine, POOL_TRACE="trace.csv") as take:
        take("limit 20000", "churn 2000")
        machine.wait_for(lambda: "cannot write POOL_TRACE" in machine.messages())
        take("limit 0", "churn 10")
    header, *lines = (machine.folder / "trace.csv").read_text().splitlines(True)
    assert header == HEADER + "\n"
    assert events("".join(lines)) == len(lines) == 4021


@pytest.mark.parametrize("size", [20000, 20007])
def test_a_trace_that_never_gets_room_counts_what_it_lost(machine, size):
    with stepped(machine, POOL_TRACE="trace.csv") as take:
        take(f"limit {size}", "churn 20000")
    count, warnings = replay(machine, "trace.csv")
    assert f"lacks its last {40001 - count} events" in machine.messages()
    assert f" {40001 - count} events were lost" in warnings


@pytest.mark.unsanitized("TSan takes the closing of our descriptors for a race")
def test_output_goes_on_when_the_job_reuses_every_descriptor(machine):
    with stepped(machine, POOL_TRACE="trace.csv", SIMGPU_STATE=None) as take:
        trace = machine.folder / "trace.csv"
        machine.wait_for(lambda: events(trace.read_text()) == 1)
        take("reuse", "churn 4", "refuse")
    assert (machine.folder / "own.txt").read_text() == ""
    assert [r["type"] for r in machine.records()] == ["start", "oom", "summary"]
    assert events(trace.read_text()) == 9


@pytest.mark.unsanitized("TSan takes the closing of our descriptors for a race")
def test_a_log_that_names_a_descriptor_does_not_follow_its_number(machine):
    with open(os.devnull, "w") as null:
        number = null.fileno()
        (machine.folder / "link").symlink_to(f"/dev/fd/{number}")
        options = {"pass_fds": [number]}
        with stepped(machine, options, POOL_LOG="link", SIMGPU_STATE=None) as take:
            take("reuse")
    assert (machine.folder / "own.txt").read_text() == ""
    assert "peak 1.0 MiB live" in stderr_of(machine)


@pytest.mark.parametrize("when", ["at start", "early", "late"])
@pytest.mark.parametrize("log", [None, "/dev/full", "/dev/fd/2"])
def test_a_file_that_takes_stderrs_number_is_left_alone(machine, when, log):
    options = {"preexec_fn": lambda: os.close(2)} if when == "at start" else {}
    machine.job("lose_stderr_to_a_file", when, POOL_LOG=log, options=options)
    assert (machine.folder / "own.txt").read_text() == OWN_DATA


@pytest.mark.parametrize("call", ["dup2", "dup3", "freopen"])
def test_the_log_follows_a_redirected_stderr(machine, call):
    assert machine.job("redirect_stderr", call, POOL_LOG=None).stderr == ""
    assert "peak 1.0 MiB live" in (machine.folder / "own.txt").read_text()


@pytest.mark.parametrize(
    ("kind", "room_bytes"), [("pipe", 0), ("pipe", 4096), ("socket", 0)]
)
def test_a_stalled_stderr_leaves_the_figures_in_the_state_file(
    machine, kind, room_bytes
):
    machine.cards = ",".join(["1G"] * 8)
    with full_channel(kind, room_bytes) as (_, writer):
        machine.job(
            "use_every_card",
            POOL_LOG=None,
            POOL_LOG_FORMAT="json",
            options={"stderr": writer},
        )
    report = command(machine, "report", "--json", machine.state)
    rows = json.loads(report.stdout)["rows"]
    assert [(r["state"], r["peak_live_bytes"]) for r in rows] == [("exited", MIB)] * 8
    assert "vrampool_process_up{" not in command(machine, "metrics").stdout


def test_a_reader_that_comes_back_is_told_what_was_lost(machine):
    settings = {"POOL_LOG": None, "POOL_LOG_FORMAT": "json"}
    with full_channel("pipe") as (reader, writer), thread_pool(1) as threads:
        with stepped(machine, {"stderr": writer}, **settings) as take:
            writer.close()
            take("sample 1500")
            text = threads.submit(reader.read)
        records = [json.loads(line) for line in text.result().split("\n") if line]
    samples = [record for record in records if record["type"] == "sample"]
    notes = " ".join(record.get("text", "") for record in records)
    lost = sum(map(int, re.findall(r"(\d+) records were lost", notes)))
    assert lost > 0 and len(samples) + lost == 1500
    assert records[-1]["type"] == "summary"


def test_a_stalled_fifo_as_log_sends_the_rest_to_stderr(machine):
    with stalled_fifo(machine.log) as reader:
        with stepped(machine) as take:
            take("sample 40")
        whole_lines = reader.read().split("\n")[:-1]
    said = "\n".join([*whole_lines, stderr_of(machine)])
    assert (said.count('"type":"sample"'), said.count('"type":"summary"')) == (40, 1)


def test_a_stalled_fifo_as_trace_gets_whole_lines_and_the_rest_is_counted(machine):
    with stalled_fifo(machine.folder / "fifo") as reader:
        with stepped(machine, POOL_TRACE="fifo") as take:
            take("churn 3000")
        text = reader.read()
    assert text.endswith("\n")
    assert f"lacks its last {6001 - events(text)} events" in machine.messages()


def test_a_late_reader_of_a_fifo_gets_the_whole_trace(machine):
    fifo = machine.folder / "fifo"
    os.mkfifo(fifo)
    with stepped(machine, POOL_TRACE=fifo) as take:
        take("churn 3000")
        with fifo.open() as reader:
            assert reader.readline() == HEADER + "\n"
            lines = [reader.readline() for _ in range(6001)]
    assert events("".join(lines)) == 6001
    assert "it has no reader" in machine.messages()


def test_a_reader_that_leaves_a_fifo_kills_nothing(machine):
    reader = stalled_fifo(machine.log)
    with stepped(machine) as take:
        reader.close()
        take("refuse")
    assert re.search('no reader.*"oom".*"summary"', stderr_of(machine), re.S)


def test_output_is_written_if_its_threads_never_run(machine):
    preload = [machine.library, machine.programs / "liblate_threads.so"]
    machine.job("use_a_little_memory", preload=preload, POOL_TRACE="trace.csv")
    assert [record["type"] for record in machine.records()] == ["start", "summary"]
    assert events((machine.folder / "trace.csv").read_text()) == 3


def test_a_refusal_is_written_before_a_crash(machine):
    machine.job("crash_after_a_refusal", status=-signal.SIGKILL)
    assert len(machine.records("oom")) == 1


@pytest.mark.parametrize("name", ["log.jsonl", "log.txt"])
def test_causes_that_take_turns_do_not_flood_the_log(machine, name):
    began = time.monotonic()
    machine.job("be_refused_for_two_causes_in_turn", POOL_LIMIT="64M", POOL_LOG=name)
    periods = 1 + (time.monotonic() - began) // 5
    text = (machine.folder / name).read_text()
    assert 2 <= len(re.findall('"oom"|out of memory', text)) <= 2 * periods


def test_a_frequent_warning_thins_out(machine):
    letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
    names = {f"POOL_FRACTION{letter}": 1 for letter in letters}
    machine.job("use_a_little_memory", **names)
    said = machine.messages().splitlines()
    assert len(said) == 17 and "32 like this so far" in said[-1]


@pytest.mark.parametrize("call", ["quick_exit", "daemon", *EXECS])
def test_an_end_without_destructors_is_no_kill(machine, call):
    done = machine.job("end_without_destructors", call, POOL_TRACE="trace.csv")
    assert done.stdout == ("next\n" if call in EXECS else "")
    assert len(machine.records("summary")) == 1
    assert machine.device()["peak_live_bytes"] == 10 * MIB
    assert events((machine.folder / "trace.csv").read_text()) == 2
    assert list(machine.state.glob("*.state")) == []


def test_a_job_goes_on_after_a_failed_exec(machine):
    (machine.folder / "empty").touch(0o700)
    machine.job("go_on_after_a_failed_exec", "./empty")
    assert machine.device()["peak_live_bytes"] == 10 * MIB
    assert list(machine.state.glob("*.state")) == []


def test_a_new_title_does_not_change_the_programs_name(machine):
    machine.job("write_a_title_over_the_arguments")
    assert machine.records("start")[0]["program"] == machine.jobs.name


def test_killed_processes_leave_a_bounded_number_of_files(machine):
    machine.job("crash_after_a_refusal", status=-signal.SIGKILL)
    (newest,) = machine.state.glob("*.state")
    data = bytearray(newest.read_bytes())
    then = time.time() - 600
    struct.pack_into("=Q", data, 32, int(then * 1000))
    files = {f"{i}-killed.state": data for i in range(100)}
    files |= {"7-unborn.state": b"", "notes.state": b""}
    for name, content in files.items():
        (machine.state / name).write_bytes(content)
        os.utime(machine.state / name, (then, then))

    with stepped(machine):
        machine.wait_for(lambda: len(list(machine.state.glob("*.state"))) <= 66)
    assert newest.exists() and (machine.state / "notes.state").exists()
    assert not (machine.state / "7-unborn.state").exists()


@pytest.mark.parametrize("remove", [os.remove, remove_folder])
def test_a_removed_state_file_is_made_again(machine, remove):
    def rows():
        report = command(machine, "report", "--json", machine.state)
        return [
            (r["state"], r["allocations"]) for r in json.loads(report.stdout)["rows"]
        ]

    with stepped(machine) as take:
        (file,) = machine.state.glob("*.state")
        with contextlib.suppress(OSError):  # It may be back before its folder has gone.
            remove(file)
        machine.wait_for(lambda: file.exists() and file.read_bytes()[:3] == b"vrp")
        take("churn 9")
        machine.wait_for(lambda: rows() == [("running", 10)])
    assert not file.exists()


@pytest.mark.parametrize(("cards", "has_refusal"), [(18, True), (28, False)])
def test_a_sample_of_many_cards_is_shortened_to_fit(machine, cards, has_refusal):
    devices = []

    def has_all_refusals():
        (file,) = machine.state.glob("*.state")
        text = file.read_bytes()[-48 * 1024 :].partition(b"\0")[0]
        with contextlib.suppress(ValueError):  # It is being written.
            devices[:] = json.loads(text)["devices"]
        return sum(device["refusals"] for device in devices) == cards

    machine.cards = ",".join(["24G"] * cards)
    with machine.paused_job("be_refused_on_every_card"):
        machine.wait_for(has_all_refusals)
    assert (devices[0]["sizes"], "last_refusal" in devices[0]) == ([], has_refusal)
