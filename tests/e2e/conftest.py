"""Runs programs under the preloaded library, on simulated cards."""

import contextlib
import subprocess

import pytest
from support.build import BUILD, EMULATOR, SANITIZER
from support.log import LogReader
from support.member import Member
from support.processes import clean_environment, started, wait_for

# A test's own limit cannot end a job that another of its threads has started.
RUN_LIMIT_S = 300


class Machine(LogReader):
    """Simulated cards that every process of one test shares."""

    library = BUILD / "libvrampool.so"
    programs = BUILD / "tests/e2e"
    is_sanitized = bool(SANITIZER)
    wait_for = staticmethod(wait_for)

    def __init__(self, folder):
        super().__init__(folder / "log.jsonl")
        self.folder = folder
        self.state = folder / "state"
        self.cards = "24G"
        self.jobs = max(self.programs.glob("jobs1[0-9]"))
        (folder / "cards").mkdir()

    def environment(self, preload=None, **settings):
        preload = [self.library] if preload is None else preload
        variables = {
            "LD_PRELOAD": ":".join(map(str, filter(None, [SANITIZER, *preload]))),
            "LD_LIBRARY_PATH": BUILD / "src/simgpu",
            "ASAN_OPTIONS": "detect_leaks=0",
            "TSAN_OPTIONS": "halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0",
            "SIMGPU_CARDS": self.cards,
            "SIMGPU_STATE": self.folder / "cards",
            "POOL_LOG": self.log,
            "POOL_STATE_DIR": self.state,
            **settings,
        }
        return clean_environment(variables)

    def run(self, *command, status=0, options=None, **settings):
        done = subprocess.run(
            list(map(str, command)),
            env=self.environment(**settings),
            cwd=self.folder,
            text=True,
            timeout=RUN_LIMIT_S,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **(options or {})},
        )
        assert done.returncode == status, done.stderr
        return done

    def job(self, *arguments, **settings):
        return self.run(self.jobs, *arguments, **settings)

    @contextlib.contextmanager
    def paused_job(self, *arguments, status=0, **settings):
        """Runs a job up to its rendezvous, and lets it finish afterwards."""
        variables = self.environment(**settings)
        with started([self.jobs, *arguments], env=variables, cwd=self.folder) as job:
            job.line = job.stdout.readline().strip()
            assert job.line, "the job ended early"
            yield job
            job.communicate("go\n")
        assert job.returncode == status


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def emulate(machine):
    """Starts programs through qemu-user, which must not take the preloads itself."""
    run, environment = machine.run, machine.environment

    def guest_environment(**settings):
        variables = environment(**settings)
        variables["QEMU_SET_ENV"] = "LD_PRELOAD=" + variables.pop("LD_PRELOAD")
        return variables

    if EMULATOR:
        machine.environment = guest_environment
        machine.run = lambda *command, **settings: run(EMULATOR, *command, **settings)


@pytest.fixture
def start_member(machine):
    """Starts members with some settings, and kills those that a test leaves."""
    with contextlib.ExitStack() as stack:

        def start(name="member", **settings):
            job = started([machine.jobs, name], env=machine.environment(**settings))
            return Member(stack.enter_context(job))

        yield start


@pytest.fixture(params=["driver", "vmm"])
def backing(request):
    return request.param


@pytest.fixture(params=["sync", "deferred"])
def free_mode(request):
    return request.param
