"""Drives the jobs `member` and `sleeper` of tests/e2e/jobs."""

import os
import signal


class Member:
    """Calling it sends a verb and a number, and gives the number that comes back."""

    def __init__(self, process):
        self.process = process

    def send(self, verb, number=0):
        print(verb, number, file=self.process.stdin, flush=True)

    def receive(self):
        return int(self.process.stdout.readline())

    def __call__(self, verb, number=0):
        self.send(verb, number)
        return self.receive()

    def cache(self, mib):
        """Leaves that much free in the pool, on either backing."""
        for _ in range(4):
            assert self("take", mib)
            self("drop")

    def stop(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def finish(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def kill(self):
        self.process.kill()
        self.process.communicate()
