"""A real Jupyter kernel, which reads its own standard error from a pipe."""

import re
import signal

import pytest


@pytest.mark.parametrize(
    ("ending", "status"), [("shutdown", 0), ("sigterm", -signal.SIGTERM)]
)
def test_each_kernel_leaves_its_summary_on_the_servers_stderr(jupyter, ending, status):
    done = jupyter.run(
        "jupyter_session.py",
        ending,
        POOL_LOG=None,
        PYTHONPATH=None,
        # A kernel that sees this variable does not capture its streams.
        PYTEST_CURRENT_TEST=None,
        HOME=jupyter.folder,
    )
    assert done.said == [[0, status]]
    assert re.findall(r"peak (\S+) MiB live", done.stderr) == ["64.0", "32.0"]
    assert done.stderr.count("stopped by SIGTERM") == (ending == "sigterm")
    assert not list(jupyter.folder.glob("state/*.state"))
