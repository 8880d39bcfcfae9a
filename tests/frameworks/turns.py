"""Lets two jobs take turns on one core, so that both meet the same noise."""

import json
import os
import subprocess
import sys

TURNS = 40
WARM_UP_TURNS = 2


def start(vrampool, flags, script):
    return subprocess.Popen(
        [vrampool, "run", "--simulate", "24G", *flags, "--"]
        + [sys.executable, script, "--serve"],
        env={**os.environ, "POOL_LOG": os.devnull, "PYTHONHASHSEED": "0"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def take_turn(job):
    print(file=job.stdin, flush=True)
    return json.loads(job.stdout.readline())


def take_turns(vrampool, script, first_flags, second_flags):
    """For each turn, what the script said under each list of flags."""
    with (
        start(vrampool, first_flags, script) as first,
        start(vrampool, second_flags, script) as second,
    ):
        count = WARM_UP_TURNS + TURNS
        turns = [(take_turn(first), take_turn(second)) for _ in range(count)]
    return turns[WARM_UP_TURNS:]


def run_script(serve_turns, main, usage):
    if sys.argv[1:] == ["--serve"]:
        serve_turns()
    elif len(sys.argv) in (2, 3):
        # Both jobs then run at one speed, and our threads take the job's time.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        main(*sys.argv[1:])
    else:
        sys.exit(usage)
