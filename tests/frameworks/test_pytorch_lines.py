"""POOL_STACKS names the lines of a real PyTorch job."""

import os
from pathlib import Path

import pytest

MIB = 1 << 20
JOB = "torch_lines.py"
SOURCE = (Path(__file__).parent / "jobs" / JOB).read_text().splitlines()
TORCH = os.environ.get("TORCHES", "torch").split()[0]

# For what does not depend on the version.
one_torch = pytest.mark.parametrize("torch", [TORCH], indirect=True)


def line(name):
    (number,) = (i for i, text in enumerate(SOURCE, 1) if text.endswith(f"# {name}"))
    return f"{JOB}:{number}"


def run(torch, case, **settings):
    said = torch.run(JOB, case, POOL_STACKS=1, **settings).said
    return said[-1]["peak_bytes"], torch.device()["python_lines"]


def held(items):
    return {item["line"]: item["live_bytes"] for item in items}


def test_a_plain_run_names_a_planted_leak(torch):
    text = torch.run(JOB, "kept_tensors", POOL_STACKS=1, POOL_LOG=None).stderr
    assert f"  likely leak    {line('kept')} in <lambda>: grew steadily" in text
    assert text.count("grew steadily") == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"GROWTH_MODE": "elastic"},
        {"POOL_FRAMEWORK": "takeover"},
        {"PYTORCH_ALLOC_CONF": "expandable_segments:True"},
    ],
    ids=lambda settings: "".join(settings.values()),
)
@one_torch
def test_each_allocator_gives_the_peak_and_the_leak(torch, settings):
    peak_bytes, lines = run(torch, "kept_tensors", **settings)
    assert lines["peak_bytes"] == sum(held(lines["at_peak"]).values()) == peak_bytes
    assert set(map(line, ["weights", "forward", "backward", "optimizer"])) < set(
        held(lines["at_peak"])
    )
    (leak,) = lines["growing"]
    assert (leak["line"], leak["path"]) == (line("kept"), str(torch.jobs / JOB))
    assert leak["to_bytes"] - leak["from_bytes"] > 30 * MIB
    assert not torch.messages()


def test_a_refusal_names_the_line_whose_graphs_are_kept(torch):
    run(torch, "kept_graphs", card="2G")
    lines = torch.records("oom")[-1]["python_lines"]
    for item in lines["asked_by"], lines["now"][0], lines["growing"][0]:
        assert item["line"] == line("graphs")


@one_torch
def test_a_job_without_a_model_is_judged_too(torch):
    _, lines = run(torch, "no_model")
    assert list(held(lines["growing"])) == [line("tensor")]


@pytest.mark.parametrize("case", ["healthy", "given_back", "too_deep", "too_large"])
@one_torch
def test_ordinary_growth_is_no_leak(torch, case):
    _, lines = run(torch, case, card="2G")
    refusals = [record["python_lines"] for record in torch.records("oom")]
    assert bool(refusals) == case.startswith("too")
    assert not any(each["growing"] for each in [lines, *refusals])


@one_torch
def test_a_tensor_that_is_refused_its_pages_sets_no_peak(torch):
    _, lines = run(torch, "refused_pages", card="2G", GROWTH_MODE="elastic")
    assert lines["peak_bytes"] == 1724 * MIB
    asker = torch.records("oom")[-1]["python_lines"]["asked_by"]
    assert (asker["line"], asker["live_bytes"]) == (line("refused"), 0)


def test_gradients_go_to_the_line_that_waits_if_it_is_known(torch):
    _, lines = run(torch, "backward_passes")
    now = held(lines["now"])
    assert now[line("own_backward")] == 160 * MIB
    assert now[line("waiting")] >= 8 * MIB
    assert now["(backward pass)"] // MIB == 12


@one_torch
def test_compiled_code_is_the_frameworks(torch):
    _, lines = run(torch, "compiled")
    assert lines["now"][0]["line"] == line("compiled")


@one_torch
def test_the_jobs_own_history_is_left_alone(torch):
    plain = torch.run(JOB, "with_history").said
    assert len(plain[0]["history"]) == 9
    assert torch.run(JOB, "with_history", POOL_STACKS=1).said == plain
    assert torch.device()["python_lines"]["now"][0]["line"] == line("tensor")


@one_torch
def test_ignore_says_that_there_are_no_lines(torch):
    _, lines = run(torch, "no_model", POOL_FRAMEWORK="ignore")
    assert not lines["at_peak"]
    assert torch.messages().count("POOL_STACKS names no lines") == 1
