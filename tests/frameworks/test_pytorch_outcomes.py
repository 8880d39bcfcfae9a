"""What a PyTorch job gains from GROWTH_MODE alone, with the default delays."""

import pytest


def test_a_transformers_job_that_fails_completes_when_paged(torch):
    (roomy,) = torch.run("torch_trainer.py", pool=False).said
    card = int(roomy["peak_live_bytes"] * 1.05)
    failed = torch.run("torch_trainer.py", card=card, pool=False, status=1)
    assert "torch.OutOfMemoryError" in failed.stderr
    # A mode with a floor would otherwise leave a tenth of the card alone.
    for growth in "elastic", "naive_best_fit", "fixed":
        torch.run("torch_trainer.py", card=card, GROWTH_MODE=growth, POOL_FRACTION=1)
        assert not torch.records("oom")


@pytest.mark.parametrize("how", ["still", "graph", "serving"])
def test_an_idle_job_keeps_little_more_than_its_tensors(torch, how):
    settings = {"GROWTH_MODE": "elastic", "POOL_FRACTION": 0.5}
    (said,) = torch.run("torch_idle.py", how, **settings).said
    assert said["before"] > 1000
    assert said["spare"] <= 100


def test_auto_growth_gives_back_wholly_free_segments(torch):
    settings = {"GROWTH_MODE": "auto_growth", "POOL_LOG_INTERVAL_MS": 200}
    with torch.paused("torch_cases.py", "rest", **settings) as job:
        torch.wait_for(
            lambda: any(
                framework["reclaims"]
                for sample in torch.records("sample")
                for device in sample["devices"]
                for framework in device["frameworks"]
            )
        )
    assert job.said[-1] == {"held": 1 << 30}
    assert torch.device()["backing"] == "driver"


@pytest.mark.parametrize(
    ("how", "card", "reason"),
    [("graph", "24G", "has made a CUDA graph"), ("blocked", "6G", "is tight")],
)
def test_or_says_why_not_and_names_elastic(torch, how, card, reason):
    job = ["torch_cases.py", "rest", how]
    with torch.paused(*job, card=card, GROWTH_MODE="auto_growth") as resting:
        torch.wait_for(lambda: "GROWTH_MODE=elastic" in torch.messages())
    assert f"because the job {reason}" in torch.messages()
    assert resting.said[0] == resting.said[1]
