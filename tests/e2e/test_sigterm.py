"""SIGTERM leaves a summary, and is otherwise what it would be without us."""

import contextlib
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.build import BUILD
from support.processes import started

MIB = 1 << 20
KILLED = -signal.SIGTERM
SETTERS = [
    *("sigaction", "resethand", "signal", "bsd_signal", "ssignal", "sigset"),
    *("sysv_signal", "__sysv_signal"),
]
# Each kind of busy job is stopped this many times.
ROUNDS = int(os.environ.get("SIGTERM_ROUNDS", "15"))


@contextlib.contextmanager
def ready(machine, *arguments, prefix=(), stderr=subprocess.PIPE, **settings):
    command = [*prefix, machine.jobs, *arguments]
    variables = machine.environment(**settings)
    with started(command, env=variables, cwd=machine.folder, stderr=stderr) as job:
        assert job.stdout.readline() == "ready\n"
        yield job


def stop(job):
    """Gives the rest of its output."""
    job.terminate()
    assert job.wait() == KILLED, job.stderr and job.stderr.read()
    return job.stdout.read()


def summary_signals(machine):
    return [summary.get("signal") for summary in machine.records("summary")]


def state_files(machine):
    return list(machine.state.glob("*.state"))


def process_status(pid):
    return dict(re.findall(r"(\w+):\s(.*)", Path(f"/proc/{pid}/status").read_text()))


def child_of(parent):
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, UnicodeError):
            if process_status(path.name)["PPid"] == str(parent):
                return int(path.name)
    raise AssertionError("it has no child")


def catches_sigterm(pid):
    return bool(int(process_status(pid)["SigCgt"], 16) >> (signal.SIGTERM - 1) & 1)


@contextlib.contextmanager
def stalled_fifo(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as fifo:
        while fifo.write(b"\n" * 4096):
            pass
        yield


def test_the_summary_and_the_trace_are_written_and_the_signal_kills(machine):
    with ready(machine, "sigterm_wait", POOL_TRACE="trace.csv") as job:
        assert catches_sigterm(job.pid) and state_files(machine)
        assert stop(job) == ""
    assert summary_signals(machine) == [signal.SIGTERM]
    device = machine.device()
    assert (device["peak_live_bytes"], device["live_bytes"]) == (8 * MIB, 2 * MIB)
    events = (machine.folder / "trace.csv").read_text().splitlines()[1:]
    assert [event.split(",")[0] for event in events] == ["alloc", "free", "alloc"]
    assert not state_files(machine)


@pytest.mark.parametrize("flags", [None, [], ["--exec"]], ids=["bare", "run", "exec"])
def test_the_text_summary_comes_once_and_names_the_signal(machine, flags):
    prefix = [] if flags is None else [BUILD / "vrampool", "run", *flags, "--"]
    with ready(machine, "sigterm_wait", prefix=prefix, POOL_LOG=None) as job:
        stop(job)
        text = job.stderr.read()
    assert text.count("vrampool[") == text.count("stopped by SIGTERM") == 1


def test_inside_a_driver_call_that_never_returns(machine):
    with ready(machine, "sigterm_in_the_driver") as job:
        job.terminate()
        assert job.wait() == KILLED, job.stderr.read()
    assert summary_signals(machine) == [signal.SIGTERM]


@pytest.mark.unsanitized("a sanitizer has its own malloc, and needs more stack")
@pytest.mark.parametrize(
    "job", ["in_malloc", "on_a_small_stack", "on_a_small_stack alternate"]
)
def test_on_a_thread_that_could_not_write_it(machine, job):
    done = machine.job(*f"sigterm_{job}".split(), status=KILLED, MALLOC_ARENA_MAX=1)
    assert done.stdout == ""
    assert summary_signals(machine) == [signal.SIGTERM]


@pytest.mark.unsanitized("a sanitizer needs more stack")
@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_handler_with_a_small_stack_can_write_it_by_exiting(machine, log_format):
    machine.job("exit_on_a_small_stack", POOL_LOG_FORMAT=log_format, LD_BIND_NOW=1)
    assert "peak" in machine.log.read_text()


@pytest.mark.parametrize("way", ["stay", "_exit"])
def test_while_the_main_thread_can_run_no_handler(machine, way):
    with ready(machine, "sigterm_in_a_kernel_wait", way) as job:
        machine.wait_for(lambda: process_status(job.pid)["State"].startswith("D"))
        job.terminate()
        if way == "_exit":
            with contextlib.suppress(BrokenPipeError):
                os.write(job.stdin.fileno(), b"\n")
        assert job.wait() == KILLED, job.stderr.read()
    assert summary_signals(machine) == [signal.SIGTERM]


def test_a_stalled_stderr_leaves_the_state_file(machine):
    fifo = machine.folder / "fifo"
    with (
        stalled_fifo(fifo),
        fifo.open("w") as stderr,
        ready(machine, "sigterm_wait", stderr=stderr, POOL_LOG=None) as job,
    ):
        assert stop(job) == ""
    assert len(state_files(machine)) == 1


def test_the_job_ends_even_if_our_thread_never_runs(machine):
    preload = [machine.programs / "liblate_threads.so", machine.library]
    with ready(machine, "sigterm_wait", preload=preload) as job:
        assert stop(job) == ""
    assert summary_signals(machine) == [] and len(state_files(machine)) == 1


@pytest.mark.parametrize("way", ["exit", "_exit", "quick_exit", "exec", "ignore"])
def test_another_thread_cannot_change_the_status_meanwhile(machine, way):
    """The stalled log keeps the process alive until that thread has acted."""
    with stalled_fifo(machine.log):
        done = machine.job("sigterm_then_leave", way, status=KILLED)
    assert done.stdout in ("leaving\n", "")
    assert done.stderr.count('"summary"') == done.stderr.count('"signal":15') == 1


def test_an_exec_does_not_lose_a_signal_that_another_thread_has_taken(machine):
    machine.job("sigterm_before_its_handler", "exec", status=KILLED)
    assert summary_signals(machine) in ([None], [signal.SIGTERM])


@pytest.mark.parametrize("thread", ["plain", "blocking"])
def test_a_thread_that_never_waits_does_not_stop_an_exec(machine, thread):
    assert machine.job("exec_beside_a_busy_thread", thread).stdout == "replaced\n"
    assert summary_signals(machine) == [None]


def test_a_failed_exec_leaves_the_signal_caught(machine):
    machine.job("sigterm_after_a_failed_exec", status=KILLED)
    assert summary_signals(machine) == [None, signal.SIGTERM]


def busy_jobs(machine, way):
    """Each is at a random point of its work."""
    for number in range(ROUNDS):
        machine.log.write_text("")
        settings = {
            "POOL_TRACE": "trace.csv",
            "POOL_BACKING": ["vmm", None][number % 2],
        }
        with ready(machine, "sigterm_while_busy", way, **settings) as job:
            time.sleep(random.uniform(0, 0.02))
            yield job
        (machine.folder / "trace.csv").unlink()


@pytest.mark.parametrize("way", ["once", "again_and_again"])
def test_a_busy_job_lets_go_of_our_locks(machine, way):
    for job in busy_jobs(machine, way):
        while way == "again_and_again" and job.poll() is None:
            job.terminate()
        assert stop(job) == ""
        assert summary_signals(machine) == [signal.SIGTERM]
        assert "could not be finished" not in machine.messages()
    assert not state_files(machine)


@pytest.mark.unsanitized("a lock that is never let go is read past, on purpose")
@pytest.mark.parametrize("way", ["raise_again", "set_the_default"])
def test_a_busy_job_that_sets_the_default_itself_leaves_a_summary(machine, way):
    for job in busy_jobs(machine, way):
        assert stop(job) == ""
        assert summary_signals(machine) == [signal.SIGTERM]


@pytest.mark.parametrize("way", ["_exit", "exec"])
def test_a_busy_job_that_is_leaving_writes_one_summary(machine, way):
    for job in busy_jobs(machine, way):
        os.write(job.stdin.fileno(), b"\n")
        time.sleep(random.uniform(0, 0.004))
        job.terminate()
        status = job.wait()
        assert status == KILLED or (status, way) == (0, "_exit")
        assert summary_signals(machine) in ([None], [-status])


@pytest.mark.parametrize("when", ["early", "late"])
@pytest.mark.parametrize("setter", SETTERS)
def test_a_job_reads_back_what_it_would_without_us(machine, setter, when):
    job = ["sigterm_read_back", f"{setter},{when}"]
    ours = machine.job(*job, status=KILLED).stdout
    assert ours == machine.job(*job, status=KILLED, preload=[]).stdout
    assert "calls 2" in ours
    assert summary_signals(machine) == [signal.SIGTERM]


@pytest.mark.parametrize("when", ["early", "late"])
@pytest.mark.parametrize("setter", ["sigaction", "resethand", "signal", "sysv_signal"])
def test_a_handler_that_raises_it_again_leaves_the_summary(machine, setter, when):
    with ready(machine, "sigterm_raise_again", f"{setter},{when}") as job:
        assert stop(job) == "cleaned up\n"
    assert summary_signals(machine) == [signal.SIGTERM]


@pytest.mark.parametrize("route", ["seen", "unseen"])
@pytest.mark.parametrize(("way", "status"), [("call", 0), ("restore", KILLED)])
def test_a_handler_may_call_or_restore_the_old_one(machine, route, way, status):
    machine.job("sigterm_chain", f"{way},{route}", status=status)
    assert summary_signals(machine) == [-status or None]


@pytest.mark.parametrize("when", ["early", "late"])
def test_an_ignored_signal_stays_ignored_across_exec(machine, when):
    assert machine.job("sigterm_ignore_and_exec", when).stdout == "went on\n"
    assert summary_signals(machine) == [None]


@pytest.mark.parametrize("way", ["sigwait", "signalfd", "never"])
def test_a_job_that_blocks_it_takes_it_itself(machine, way):
    machine.job("sigterm_take_when_blocked", way)
    assert summary_signals(machine) == [None]


@pytest.mark.parametrize("way", ["fork", "vfork", "posix_spawn", "clone"])
def test_a_child_dies_alone_and_writes_nothing(machine, way):
    with ready(machine, "sigterm_for_a_child", way) as job:
        assert summary_signals(machine) == []
        stop(job)
    assert summary_signals(machine) == [signal.SIGTERM]
    assert machine.device()["allocations"] == 2


def test_the_first_process_of_a_container_goes_on(machine):
    unshare = ["unshare", "--map-root-user", "--pid", "--kill-child"]
    if subprocess.run(["env", *unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine cannot make a pid namespace")
    preload = "LD_PRELOAD=" + machine.environment()["LD_PRELOAD"]
    prefix = [*unshare, "env", preload]
    with ready(machine, "sigterm_wait", prefix=prefix, LD_PRELOAD=None) as job:
        pid = child_of(job.pid)
        assert not catches_sigterm(pid)
        os.kill(pid, signal.SIGTERM)
        assert job.communicate("\n")[0] == "went on\n" and job.returncode == 0
    assert summary_signals(machine) == [None]
    assert machine.records("summary")[0]["pid"] == 1


@pytest.mark.parametrize(
    ("argument", "settings"), [("without_cuda", {}), ("", {"POOL_DISABLE": 1})]
)
def test_a_process_that_we_do_not_serve_has_no_handler(machine, argument, settings):
    with ready(machine, "sigterm_wait", argument, **settings) as job:
        assert not catches_sigterm(job.pid)
        assert process_status(job.pid)["Threads"] == "1"
        assert stop(job) == job.stderr.read() == ""
    assert not machine.log.exists()


@pytest.mark.parametrize(("ending", "status"), [("exit", 0), ("sigterm", KILLED)])
def test_a_job_that_reads_its_own_stderr_leaves_a_summary(machine, ending, status):
    done = machine.job("read_own_stderr", ending, status=status, POOL_LOG=None)
    assert done.stderr.count("peak 2.0 MiB live") == 1


def test_a_pipe_to_another_process_still_gets_the_summary(machine):
    done = machine.job("read_own_stderr", "for_another", POOL_LOG=None)
    assert "peak 2.0 MiB live" in done.stdout and done.stderr == ""
