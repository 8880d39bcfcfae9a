"""How the kit judges a real card's results, which the simulator cannot give."""

import re
from types import SimpleNamespace

import pytest
from hardware.kit import modes, pool_log
from hardware.kit.findings import Findings, read_lines
from hardware.kit.parts.smallest_card import judge_losses, judge_moves
from hardware.kit.parts.training import MODES, Comparison
from support.build import CHECKOUT

RESULT = {"losses": [(2.5).hex(), (1.0).hex()], "weights": "aa"}
ONE_BIT_OFF = {**RESULT, "losses": [(2.5).hex(), (1 + 2**-23).hex()]}
OTHER_WEIGHTS = {**RESULT, "weights": "ab"}
NOT_FINITE = {**RESULT, "losses": [float("nan").hex()]}


@pytest.fixture
def findings(tmp_path):
    return Findings(tmp_path / "findings", is_simulated=False)


def last(findings):
    check = read_lines(findings.path)[-1]
    return check["verdict"], check["detail"]


@pytest.mark.parametrize(
    ("stock", "again", "ours", "verdict", "detail"),
    [
        (RESULT, RESULT, RESULT, "passed", "model"),
        (RESULT, RESULT, ONE_BIT_OFF, "failed", "at step 2"),
        (RESULT, RESULT, OTHER_WEIGHTS, "failed", "weights"),
        (RESULT, ONE_BIT_OFF, OTHER_WEIGHTS, "not judged", "does not repeat"),
        (RESULT, ONE_BIT_OFF, RESULT, "not judged", "does not repeat"),
        (NOT_FINITE, NOT_FINITE, NOT_FINITE, "not judged", "does not repeat"),
    ],
)
def test_a_difference_is_ours_only_if_stock_repeats_itself(
    findings, stock, again, ours, verdict, detail
):
    comparison = Comparison(findings)
    comparison.add_stock({"model": stock})
    comparison.add_stock_again({"model": again})
    comparison.judge("a mode", {"model": ours})
    assert last(findings)[0] == verdict
    assert detail in last(findings)[1]


def test_a_models_error_is_ours_only_if_stock_has_none(findings):
    error = {"error": "a traceback"}
    comparison = Comparison(findings)
    comparison.add_stock({"present": RESULT, "absent": error})
    assert last(findings)[0] == "skipped"
    assert not comparison.errors({"present": RESULT, "absent": error})
    assert "present" in comparison.errors({"present": error, "absent": error})


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        ([RESULT, RESULT, RESULT], "passed"),
        ([RESULT, RESULT, RESULT, ONE_BIT_OFF], "failed"),
        ([RESULT, ONE_BIT_OFF, OTHER_WEIGHTS], "not judged"),
        ([RESULT, RESULT], "not judged"),
    ],
)
def test_a_tight_cap_must_leave_the_losses_alone(findings, results, verdict):
    judge_losses(findings, "a mode", [{"cap_bytes": 1, "result": r} for r in results])
    assert last(findings)[0] == verdict


@pytest.mark.parametrize(
    ("moved_bytes", "result", "verdict"),
    [(1, RESULT, "passed"), (1, ONE_BIT_OFF, "failed"), (0, RESULT, "not judged")],
)
def test_only_runs_that_moved_pages_vouch_for_moving_them(
    findings, moved_bytes, result, verdict
):
    paged = [{"cap_bytes": 1, "moved_bytes": moved_bytes, "result": result}] * 3
    judge_moves(findings, paged, [{"cap_bytes": 2, "result": RESULT}] * 2)
    assert last(findings)[0] == verdict


@pytest.mark.parametrize(
    ("mode", "is_paged", "problem"),
    [
        (modes.PAGED, True, "^$"),
        (modes.PAGED, False, "not paged: too new"),
        (modes.capped("elastic", "auto"), False, "not paged"),
        (modes.capped("elastic", "cooperate"), False, "^$"),
    ],
)
def test_elastic_does_not_pass_without_paging(mode, is_paged, problem):
    summary = {"allocations": 2, "frameworks": [{"paged": is_paged}]}
    summary.update(total_bytes=2, cap_bytes=1, peak_held_bytes=1)
    job = SimpleNamespace(summary=summary, log=[{"type": "message", "text": "too new"}])
    assert re.search(problem, pool_log.problem(job, mode))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({}, "^$"),
        ({"allocations": 0}, "no allocation"),
        ({"peak_held_bytes": modes.CAP_BYTES + 1}, "did not hold"),
        ({"cap_bytes": 2 * modes.CAP_BYTES}, "did not hold"),
        ({"pool_hits": 0}, "takeover"),
    ],
)
def test_a_job_that_went_past_the_pool_does_not_pass(change, problem):
    summary = {"allocations": 2, "pool_hits": 1, "total_bytes": 2 * modes.CAP_BYTES}
    summary.update(cap_bytes=modes.CAP_BYTES, peak_held_bytes=modes.CAP_BYTES)
    job = SimpleNamespace(summary={**summary, **change})
    assert re.search(problem, pool_log.problem(job, modes.capped(framework="takeover")))


@pytest.mark.parametrize("variable", ["GROWTH_MODE", "POOL_FRAMEWORK"])
def test_it_trains_in_every_mode_that_there_is(variable):
    page = (CHECKOUT / "docs/settings.md").read_text()
    values = re.search(rf"^\| `{variable}` \|.*\|(.*)\|$", page, re.M)[1]
    trained = {mode.settings.get(variable) for mode in MODES} - {None}
    assert trained == set(re.findall(r"`(\w+)`", values))
