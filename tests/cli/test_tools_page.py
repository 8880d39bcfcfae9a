"""The HTML report, in a real browser."""

import html
import re
import subprocess

import pytest
from records import (
    CLEANED,
    GIB,
    MIB,
    NASTY,
    device,
    job,
    line,
    pytorch,
    record,
    slept,
    write,
)

# These run after the page's own script, and stand for a user's hand.
CLICK_SECOND_ROW = "<script>document.querySelectorAll('.ranks tr')[2].click()</script>"
POINT_AT_THE_START = """<script>document.querySelector('.chart').dispatchEvent(
    new PointerEvent('pointermove', {clientX: 0}))</script>"""


@pytest.fixture
def page(vrampool, tmp_path):
    def make(lines):
        path = tmp_path / "report.html"
        done = vrampool("report", write(tmp_path / "log", lines), "--html", path)
        assert done.returncode == 0, done.stderr
        return path

    return make


@pytest.fixture
def render(tool, tmp_path):
    browser = tool("chromium")

    def run(path):
        """What the page has drawn, as HTML."""
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
        flags += ["--enable-logging=stderr", f"--user-data-dir={tmp_path}/profile"]
        flags += [
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        done = subprocess.run(
            [browser, *flags, path.as_uri()],
            capture_output=True,
            text=True,
        )
        assert ":CONSOLE" not in done.stderr
        assert "<title>vrampool report</title>" in done.stdout
        return re.search("<main>(.*?)</main>", done.stdout, re.S)[1]

    return run


def eventful_job():
    levels = [8 * GIB + i * 100 * MIB for i in range(40)]
    extras = {
        "peak_map": "9950",
        "peak_map_bytes": GIB,
        "sizes": [{"up_to_bytes": MIB, "allocations": 3}],
    }
    *lines, summary = job(levels, {"rank": 0}, library="libleaky.so", **extras)
    lines.append(record("defrag", 40, rank=0, before=device(GIB), after=device(0)))
    lines.append(record("oom", 40, rank=0, requested_bytes=GIB, cause="cap"))
    return [*lines, summary]


def test_the_page_is_self_contained_and_its_data_cannot_end_the_script(page):
    text = page(job([GIB], {"host": NASTY}, command=NASTY)).read_text()
    assert text.count("</script>") == 2 and "<img" not in text and "<!--" not in text
    assert re.findall(r"https?://[^\"]*", text) == ["http://www.w3.org/2000/svg"]


@pytest.mark.tools
def test_the_page_draws_its_charts_map_holders_and_advice(page, render):
    path = page(eventful_job())
    path.write_text(path.read_text() + POINT_AT_THE_START)
    drawn = render(path)
    assert "1.0 s: 8.00 GiB live" in drawn
    for name in ["live", "held", "cap", "index"]:
        assert drawn.count(f'class="series {name}"') == 1
    assert (
        drawn.count('class="mark defrag"') == drawn.count('class="mark refusal"') == 1
    )
    assert drawn.count('class="cell-live"') == 4
    assert "libleaky.so grew steadily" in drawn and "What to do" in drawn
    assert not re.search("NaN|undefined|null|Infinity", drawn)


def first_card(drawn):
    """The words of the card that the page opens with."""
    card = re.search('<div class="card.*?</div>', drawn, re.S)[0]
    return html.unescape(re.sub("<.*?>", "", card))


@pytest.mark.tools
def test_a_healthy_job_is_called_so_and_its_unsampled_peak_is_marked(page, render):
    inside = pytorch(live=GIB, peak=13 * GIB, held=13 * GIB + 100 * MIB)
    drawn = render(page(job([13 * GIB + 100 * MIB] * 20, frameworks=[inside])))
    assert first_card(drawn).startswith("No problem found: tensors peaked at 13.00 GiB")
    assert first_card(drawn).endswith("What to do: nothing.")
    order = ["Peak tensors", "With the cache", "Held on the card", "peak: 13.00 GiB of"]
    assert sorted(order, key=drawn.index) == order
    assert "Peak live" not in drawn and drawn.count('class="series tensors"') == 1
    assert not re.search("NaN|undefined|null|Infinity", drawn)


@pytest.mark.tools
def test_an_error_is_drawn_with_its_cure_its_lines_and_the_cache_then(page, render):
    inside = pytorch(live=6 * GIB, peak=7 * GIB, held=10 * GIB, stranded=4 * GIB)
    error = {
        "requested_bytes": GIB,
        "cause": "fragmentation",
        "cure": "page_cache",
        "advice": "GROWTH_MODE=elastic, which helps; cost: time",
        "frameworks": [inside],
        "python_lines": {"now": [line("train.py:7", GIB, "model.py:3")]},
        "map": "990099",
        "map_segments": [0, 3, 4000],
    }
    lines = job([10 * GIB] * 3, frameworks=[inside], last_refusal=error, peak_map="99")
    drawn = render(page(lines))
    said = first_card(drawn)
    assert "Out of memory: 1.00 GiB was refused" in said and "Cache waste" in said
    assert said.endswith("do: set GROWTH_MODE=elastic, which helps. Cost: time.")
    assert drawn.index("train.py:7") < drawn.index("model.py:3")
    assert drawn.count('class="cell-live"') == 6
    assert drawn.count('class="cell-start"') == 2


@pytest.mark.tools
def test_a_leak_opens_the_page_with_its_line_which_stays_text(page, render):
    growth = {"from_bytes": GIB, "to_bytes": 2 * GIB, "seconds": 60}
    found = {"growing": [{**line("train.py:9", 2 * GIB, NASTY), **growth}]}
    inside = pytorch(live=2 * GIB, peak=2 * GIB, held=2 * GIB)
    drawn = render(page(job([2 * GIB] * 3, frameworks=[inside], python_lines=found)))
    assert first_card(drawn).startswith("Leak: the tensors made at train.py:9 grew")
    assert "1.00 GiB → 2.00 GiB" in drawn and "<img" not in drawn


@pytest.mark.tools
def test_a_rank_can_be_chosen_and_its_names_stay_text(page, render):
    who = {"rank": 1, "host": NASTY}
    path = page(eventful_job() + job([], who, command=NASTY))
    path.write_text(path.read_text() + CLICK_SECOND_ROW)
    drawn = render(path)
    assert f"<h2>Rank 1, pid 7 on {html.escape(CLEANED, quote=False)}," in drawn
    assert "<img" not in drawn
    assert "There are no samples to draw" in drawn


@pytest.mark.tools
def test_a_job_that_slept_is_drawn_with_what_stayed(page, render):
    drawn = render(page(slept()))
    assert first_card(drawn).startswith("No problem found")
    assert "<b>20.0 s</b>" in drawn and "in 1 sleep" in drawn
    for name in ["series asleep", "mark sleep", "mark wake"]:
        assert drawn.count(f'class="{name}"') == 1
    assert "100.0 MiB on the card, mapped by the job itself" in drawn
    assert not re.search("NaN|undefined|null|Infinity|spilled|mark wait", drawn)


@pytest.mark.tools
def test_spill_opens_the_page_and_waits_are_drawn_for_their_length(page, render):
    drawn = render(page(slept(waited=8, spilled=2 * GIB)))
    assert first_card(drawn).startswith("Spilled: up to 2.00 GiB")
    assert "Peak spilled" in drawn and drawn.count('class="series spilled"') == 1
    bars = re.findall(r'class="mark wait" x="(\S+)".*?width="(\S+)"', drawn)
    pixels = float(bars[-1][0]) + float(bars[-1][1]) - float(bars[0][0])
    assert pixels / 968 * 41 == pytest.approx(8, abs=0.1)
    assert not re.search("NaN|undefined|null|Infinity", drawn)
