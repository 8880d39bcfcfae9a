"""`vrampool run`, and the command line that all subcommands share."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys

import pytest
from support.processes import started

GIB = 1 << 30

# The command stays as the job's parent, unless it is told to be replaced.
both_ways = pytest.mark.parametrize(
    "cards", [["--exec"], ["--simulate", "1G"]], ids=["replaced", "supervised"]
)
own_preloads = pytest.mark.unsanitized("its preloads displace the sanitizer's runtime")

CUDA_PRELUDE = """
import ctypes, subprocess, sys
cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), int(sys.argv[1])) == 0
assert cuda.cuCtxSetCurrent(context) == 0
"""
PRINT_MEMORY = (
    CUDA_PRELUDE
    + """
free, total = ctypes.c_size_t(), ctypes.c_size_t()
assert cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
print([free.value, total.value])
"""
)
HOLD_A_GIB_AND_RUN = (
    CUDA_PRELUDE
    + """
block = ctypes.c_uint64()
assert cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(1 << 30)) == 0
subprocess.run(sys.argv[2:], check=True)
"""
)
PRINT_MAPS = ["cat", "/proc/self/maps"]


def python(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def preloads(done):
    return [os.path.basename(path) for path in done.stdout.strip().split(":")]


def test_version(vrampool):
    done = vrampool("--version")
    assert done.returncode == 0
    assert re.fullmatch(r"vrampool \d+\.\d+\.\d+\n", done.stdout)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--help"], ["run", "replay"]),
        (["run", "--help"], ["--simulate", "--growth-mode", "POOL_FRACTION"]),
        (["help", "replay"], ["--find-card", "--limit"]),
    ],
)
def test_help_lists_the_choices_within_80_columns(vrampool, arguments, words):
    done = vrampool(*arguments)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(word in done.stdout for word in words)
    assert max(map(len, done.stdout.splitlines())) <= 80


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "usage:"),
        (["walk"], "no command 'walk'"),
        (["run"], "no command to run"),
        (["run", "--lim", "1G", "true"], "--lim is not an option"),
        (["run", "--limit"], "--limit needs a value"),
        (["run", "--log", "--", "true"], "--log needs a value"),
        (["run", "--no-pool=1", "true"], "--no-pool takes no value"),
        (["replay"], "exactly one trace"),
        (["replay", "a", "b"], "exactly one trace"),
        (["replay", "a", "--find-card", "--find-limit"], "choose one"),
        (["replay", "a", "--find-limit", "--no-pool"], "needs the pool"),
        (["internal-player", "99"], "only for 'vrampool replay'"),
    ],
)
def test_misuse_exits_with_64(vrampool, arguments, cause):
    done = vrampool(*arguments)
    assert (done.returncode, done.stdout) == (64, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--fraction", "1.5"], {}, '--fraction: POOL_FRACTION="1.5"'),
        (["--growth-mode=fast"], {}, "auto_growth, elastic, naive_best_fit or fixed"),
        (["--simulate", "24"], {}, "such as 24G"),
        (["--simulate", "24G,"], {}, "such as 24G"),
        (["--simulate", ""], {}, "such as 24G"),
        ([], {"POOL_LIMIT": "lots"}, 'POOL_LIMIT="lots"'),
    ],
)
def test_a_bad_value_exits_with_78_before_the_job(vrampool, flags, env, cause):
    done = vrampool("run", *flags, "--", "echo", "started", env=env)
    assert (done.returncode, done.stdout) == (78, "")
    assert cause in done.stderr


def test_flags_override_variables_and_stop_at_the_job(vrampool):
    script = 'echo "$POOL_LIMIT $GROWTH_MODE $POOL_FREE $POOL_IDLE_MS $POOL_DISABLE $0"'
    done = vrampool(
        *["run", "--limit", "6G", "--growth-mode=fixed", "--idle-ms", "-1"],
        *["--disable", "sh", "-c", script, "--help"],
        env={"POOL_LIMIT": "lots", "POOL_FREE": "deferred"},
    )
    assert done.stdout == "6G fixed deferred -1 1 --help\n"


@both_ways
def test_the_job_keeps_its_streams_and_status(vrampool, cards):
    script = "cat; echo err >&2; exit 42"
    done = vrampool("run", *cards, "--", "sh", "-c", script, input="in\n")
    assert (done.returncode, done.stdout, done.stderr) == (42, "in\n", "err\n")


@both_ways
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE])
def test_death_by_signal_is_passed_on(vrampool, cards, number):
    done = vrampool("run", *cards, "--", "sh", "-c", f"kill -{number:d} $$")
    assert done.returncode == -number


@both_ways
def test_a_signal_reaches_the_job(vrampool, cards):
    code = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print(flush=True)
exit(7 if signal.sigtimedwait([signal.SIGTERM], 60) else 1)
"""
    arguments = [vrampool.path, "run", *cards, "--", *python(code)]
    env = vrampool.environment()
    with started(arguments, env=env) as job:
        assert job.stdout.readline() == "\n"
        job.terminate()
        assert job.wait() == 7


@both_ways
def test_ctrl_c_reaches_the_job_once(vrampool, cards):
    # Whatever the command passes on arrives before the SIGUSR1 that follows it.
    code = """
import os, signal
watched = [signal.SIGINT, signal.SIGUSR1]
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
count = 0
os.write(1, b".")
while signal.sigtimedwait(watched, 60).si_signo == signal.SIGINT:
    count += 1
    os.write(1, b".")
exit(count)
"""
    arguments = ["vrampool", "run", *cards, "--", *python(code)]
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(vrampool.path, arguments, vrampool.environment())

    def wait_for_dot():
        while os.read(terminal, 1) != b".":
            pass

    wait_for_dot()
    os.write(terminal, b"\x03")
    wait_for_dot()
    os.kill(pid, signal.SIGUSR1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1
    os.close(terminal)


def test_killing_the_command_kills_the_job(vrampool, tmp_path):
    code = "import time; print(flush=True); time.sleep(60); print('survived')"
    arguments = [vrampool.path, "run", "--simulate", "1G", "--", *python(code)]
    env = vrampool.environment(TMPDIR=str(tmp_path))
    with started(arguments, env=env) as job:
        assert job.stdout.readline() == "\n"
        job.kill()
        assert job.stdout.read() == ""


@both_ways
def test_the_job_inherits_ignored_and_blocked_signals(vrampool, cards):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    job = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    direct = subprocess.check_output(job, preexec_fn=prepare, text=True)
    done = vrampool("run", *cards, "--", *job, preexec_fn=prepare)
    assert (done.returncode, done.stdout) == (0, direct)


@both_ways
def test_a_job_that_cannot_start_exits_as_in_a_shell(vrampool, cards, tmp_path):
    missing = vrampool("run", *cards, "--", tmp_path / "absent")
    assert missing.returncode == 127
    assert "absent" in missing.stderr

    (tmp_path / "text").touch()
    refused = vrampool("run", *cards, "--", tmp_path / "text")
    assert refused.returncode == 126
    assert "Permission denied" in refused.stderr


@own_preloads
def test_the_users_preloads_stay_first(vrampool):
    done = vrampool(
        *["run", "--simulate", "1G", "--", "printenv", "LD_PRELOAD"],
        env={"LD_PRELOAD": "libm.so.6 libc.so.6"},
    )
    expected = ["libm.so.6", "libc.so.6", "libvrampool.so"]
    assert preloads(done)[:3] == expected


def test_a_nested_run_puts_one_pool_ahead_of_cuda(vrampool):
    inner = [vrampool.path, "run", "--", "printenv", "LD_PRELOAD"]
    names = preloads(vrampool("run", "--simulate", "1G", "--", *inner))
    assert names[names.index("libvrampool.so") + 1].startswith("libcudart.so")
    assert names.count("libvrampool.so") == 1


@own_preloads
def test_no_pool_leaves_the_library_out(vrampool, build_folder):
    env = {"LD_PRELOAD": str(build_folder / "libvrampool.so")}
    done = vrampool("run", "--no-pool", "--", *PRINT_MAPS, env=env)
    assert done.returncode == 0
    assert "libvrampool.so" not in done.stdout


def test_the_library_is_found_through_a_link_on_the_path(vrampool, tmp_path):
    (tmp_path / "pool").symlink_to(vrampool.path)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = vrampool("run", "--", *PRINT_MAPS, executable="pool", env=env)
    assert "libvrampool.so" in done.stdout


@pytest.mark.parametrize("name", ["my tools", "a:b", "$LIB"])
def test_a_folder_that_the_loader_cannot_name_works(
    vrampool, build_folder, tmp_path, name
):
    folder = tmp_path / name
    folder.mkdir()
    shutil.copy(build_folder / "libvrampool.so", folder)
    copy = shutil.copy(vrampool.path, folder)
    done = vrampool("run", "--", *PRINT_MAPS, executable=copy)
    assert done.stderr == ""
    assert f"{name}/libvrampool.so" in done.stdout
    assert (folder / "libvrampool.so").exists()


def test_a_missing_library_is_named(vrampool, tmp_path):
    done = vrampool(
        "run", "--", "true", executable=shutil.copy(vrampool.path, tmp_path)
    )
    assert done.returncode == 69
    assert str(tmp_path / "libvrampool.so") in done.stderr


def test_child_processes_share_the_simulated_cards(vrampool):
    child = python(PRINT_MEMORY, "1")
    done = vrampool(
        *["run", "--simulate", "2G,3 GiB", "--no-pool", "--"],
        *python(HOLD_A_GIB_AND_RUN, "1", *child),
    )
    assert json.loads(done.stdout) == [2 * GIB, 3 * GIB], done.stderr


def test_each_run_gets_cards_of_its_own(vrampool):
    run = ["run", "--simulate", "2G", "--no-pool", "--"]
    child = [vrampool.path, *run, *python(PRINT_MEMORY, "0")]
    done = vrampool(*run, *python(HOLD_A_GIB_AND_RUN, "0", *child))
    assert json.loads(done.stdout) == [2 * GIB, 2 * GIB], done.stderr


def test_the_cap_reaches_the_job(vrampool):
    run = ["run", "--simulate", "4G", "--fraction", "50%", "--"]
    done = vrampool(*run, *python(PRINT_MEMORY, "0"))
    assert json.loads(done.stdout) == [2 * GIB, 2 * GIB], done.stderr


def test_exec_makes_the_job_the_commands_own_process(vrampool):
    parent = ["sh", "-c", "echo $PPID"]
    assert int(vrampool("run", "--exec", "--", *parent).stdout) == os.getpid()
    assert int(vrampool("run", "--", *parent).stdout) != os.getpid()


def test_the_librarys_path_can_be_printed(vrampool, build_folder):
    path = (build_folder / "libvrampool.so").resolve()
    assert vrampool("--library-path").stdout == f"{path}\n"
