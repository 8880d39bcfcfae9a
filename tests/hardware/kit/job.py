"""A process that a part starts. Jobs in Python answer through jobs/channel.py."""

from __future__ import annotations

import contextlib
import math
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .findings import read_lines
from .processes import describe_status, with_output

POLL_S = 0.02
ABORT_WAIT_S = 1


class Job:
    def __init__(
        self,
        command: Sequence[object],
        environment: Mapping[str, str],
        folder: Path,
        deadline_s: float,
    ) -> None:
        self.folder = folder
        self.deadline_s = deadline_s
        self.has_hung = False
        files = {
            "KIT_ANSWERS": str(folder / "answers.jsonl"),
            "POOL_LOG": str(folder / "log.jsonl"),
        }
        with (folder / "output.txt").open("wb") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                env={**environment, **files},
                cwd=folder,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )

    @property
    def said(self) -> dict[str, Any]:
        """The latest value of each field that the job has sent."""
        lines = read_lines(self.folder / "answers.jsonl")
        return {name: value for line in lines for name, value in line.items()}

    @property
    def output(self) -> str:
        return (self.folder / "output.txt").read_text("utf-8", errors="replace")

    @property
    def log(self) -> list[dict[str, Any]]:
        return read_lines(self.folder / "log.jsonl")

    @property
    def summary(self) -> dict[str, Any] | None:
        """The pool's figures for the first device of the process that ended last."""
        summaries = [r for r in self.log if r["type"] == "summary" and r["devices"]]
        return summaries[-1]["devices"][0] if summaries else None

    def _is_running(self, deadline_s: float = math.inf) -> bool:
        is_late = time.monotonic() > min(deadline_s, self.deadline_s)
        if self.process.poll() is None and is_late:
            if not self.has_hung:
                self.has_hung = True
                # Python answers this with the stack of each thread.
                self.process.send_signal(signal.SIGABRT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(ABORT_WAIT_S)
                self.process.kill()
            return False
        return self.process.returncode is None

    def wait_for(self, name: str, deadline_s: float = math.inf) -> None:
        """Waits until the job has sent that field or ended. A deadline ends it."""
        while name not in self.said and self._is_running(deadline_s):
            time.sleep(POLL_S)

    def resume(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(b"\n")

    def finish(self) -> Job:
        assert self.process.stdin
        self.process.stdin.close()
        while self._is_running():
            time.sleep(POLL_S)
        return self

    @property
    def status(self) -> int | None:
        """Once it has finished. None means that it ran out of time."""
        return None if self.has_hung else self.process.returncode

    @property
    def failure(self) -> str:
        """Empty if it finished with status 0."""
        if self.status == 0:
            return ""
        ending = describe_status(self.status) if self.status else "ran out of time"
        return with_output(f"the job {ending}", self.folder / "output.txt")
