"""The metrics, the alert rules and the dashboard, checked by promtool."""

import json
import re
import subprocess

import pytest
from records import GIB, MIB, NASTY
from support.build import CHECKOUT

DOCS = CHECKOUT / "docs"
ALERTS = DOCS / "monitoring/alerts.yml"
QUERIES = [
    target["expr"]
    for panel in json.loads((DOCS / "monitoring/dashboard.json").read_text())["panels"]
    for target in panel["targets"]
]


@pytest.fixture
def promtool(tool):
    path = tool("promtool")

    def run(*arguments, **options):
        done = subprocess.run(
            [path, *arguments], capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def test_queries_and_docs_name_the_metrics_that_exist(vrampool):
    offered = set(re.findall(r"# TYPE (\w+)", vrampool("metrics").stdout))
    used = re.findall(r"vrampool_\w+", ALERTS.read_text() + " ".join(QUERIES))
    assert used and set(used) <= offered
    listed = re.findall(r"`(vrampool_\w+)`", (DOCS / "monitoring.md").read_text())
    assert set(listed) == offered


@pytest.mark.tools
def test_promtool_accepts_the_metrics(promtool, vrampool):
    vrampool(*vrampool.worker("hold=1", "die=SIGKILL"))
    settings = {"SLURM_JOB_ID": NASTY, "POOL_SLEEP": "manual"}
    with vrampool.paused_worker("hold=5", env=settings):
        text = vrampool("metrics").stdout
    assert "onerror" in text and "vrampool_sleeps_total{" in text
    promtool("check", "metrics", input=text)


@pytest.mark.tools
def test_promtool_accepts_the_dashboards_queries(promtool, tmp_path):
    rules = [{"record": f"query{i}", "expr": text} for i, text in enumerate(QUERIES)]
    file = tmp_path / "rules.yml"
    file.write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", file, ALERTS)


EVER_FIRED = 'count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[2h]))'
HEALTHY = {
    "process_up": "1+0x120",
    "scan_timestamp_seconds": "0+60x120",
    "cap_bytes": f"{10 * GIB}+0x120",
    "live_bytes": f"{5 * GIB}+0x120",
    "library_live_bytes": f"{GIB}+0x60 {2 * GIB}+0x59",
    "refusals_total": "3+0x120",
    "fragmentation_ratio": "0.9+0x120",
    "stranded_bytes": f"{MIB}+0x120",
    "wake_wait_seconds_total": "0+5x120",
    "spilled_bytes": f"0+0x60 {GIB}+0x2 0+0x56",
}


@pytest.mark.parametrize(
    ("alert", "change"),
    [
        (None, {}),
        ("VrampoolNearCap", {"live_bytes": f"{10 * GIB}+0x120"}),
        ("VrampoolRefusals", {"refusals_total": "0+1x120"}),
        ("VrampoolLeak", {"library_live_bytes": f"{GIB}+{2 * MIB}x120"}),
        ("VrampoolFragmented", {"stranded_bytes": f"{GIB}+0x120"}),
        ("VrampoolWaitsForRoom", {"wake_wait_seconds_total": "0+0x60 60+60x59"}),
        ("VrampoolSpilled", {"spilled_bytes": f"{GIB}+0x120"}),
        ("VrampoolProcessKilled", {"process_up": "0+0x120"}),
        ("VrampoolMetricsStale", {"scan_timestamp_seconds": "0+0x120"}),
    ],
)
@pytest.mark.tools
def test_each_alert_fires_for_its_own_cause_alone(promtool, tmp_path, alert, change):
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f'vrampool_{name}{{pid="1"}}', "values": values}
            for name, values in {**HEALTHY, **change}.items()
        ],
        "promql_expr_test": [
            {
                "expr": EVER_FIRED,
                "eval_time": "2h",
                "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
                if alert
                else [],
            }
        ],
    }
    file = tmp_path / "test.yml"
    file.write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    promtool("test", "rules", file)
