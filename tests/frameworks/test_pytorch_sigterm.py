"""SIGTERM ends a PyTorch job, whose summary has the tensors of that moment."""

import signal

import pytest

MIB = 1 << 20


@pytest.mark.parametrize("job", ["default", "server", "chained", "workers"])
def test_the_figures_at_exit_are_those_at_the_signal(torch, job):
    done = torch.run("torch_sigterm.py", job, status=-signal.SIGTERM)
    assert done.said == [True] and "without a summary" not in done.stderr
    (summary,) = torch.records("summary")
    assert summary["signal"] == signal.SIGTERM
    inside = torch.inside()
    assert (inside["live_bytes"], inside["peak_live_bytes"]) == (64 * MIB, 320 * MIB)
