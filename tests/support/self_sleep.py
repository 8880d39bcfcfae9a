"""Runs the jobs of tests/e2e/jobs that have the command put them to sleep."""

import json

from support.build import BUILD


def run(machine, *arguments, **settings):
    """The last line that the job prints, as JSON, or None."""
    own = {"POOL_SLEEP": "manual", "JOB_COMMAND": BUILD / "vrampool"}
    lines = machine.job(*arguments, **{**own, **settings}).stdout.splitlines()
    return json.loads(lines[-1]) if lines else None
