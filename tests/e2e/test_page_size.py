"""POOL_VMM_PAGE=auto, and what the log says of the page size."""

import pytest

MIB = 1 << 20
JOB = "alternating_workloads_do_not_drift"


@pytest.mark.parametrize(
    ("cap", "page_mib"),
    [
        ("72M", 2),
        ("2828M", 2),
        ("2829M", 4),
        ("8G", 8),
        ("22G", 16),
        ("24G", 32),
        ("140G", 32),
    ],
)
def test_auto_pages_are_about_a_thousandth_of_the_cap(machine, cap, page_mib):
    machine.cards = "140G"
    machine.job(JOB, POOL_BACKING="vmm", POOL_VMM_PAGE=" Auto ", POOL_LIMIT=cap)
    device = machine.device()
    assert device["vmm_page_bytes"] == page_mib * MIB
    assert device["peak_held_bytes"] % (page_mib * MIB) == 0
    assert machine.records("start")[0]["vmm_page"] == "auto"
    assert not machine.messages()


def test_the_text_summary_gives_the_page_size(machine):
    done = machine.job(JOB, POOL_BACKING="vmm", POOL_VMM_PAGE="auto", POOL_LOG="")
    assert "backing vmm, pages of 32.0 MiB\n" in done.stderr


def test_the_driver_backing_has_no_page_size(machine):
    machine.job(JOB, POOL_VMM_PAGE="auto")
    assert "vmm_page_bytes" not in machine.device()
