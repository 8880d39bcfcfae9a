"""scripts/demo --pytorch."""

import re
import subprocess

from support.build import BUILD, CHECKOUT
from support.processes import clean_environment


def demo(folder, *arguments, **settings):
    return subprocess.run(
        [CHECKOUT / "scripts/demo", *arguments],
        env=clean_environment({"BUILD_DIR": BUILD, **settings}),
        cwd=folder,
        capture_output=True,
        text=True,
    )


def mebibytes(text):
    return [int(size.replace(",", "")) for size in re.findall(r"([\d,]+) MiB", text)]


def test_the_job_fits_only_with_the_pool_and_gives_its_cache_back(torch):
    # The demo must leave out this setting, under which stock PyTorch would fit.
    callers = {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}
    done = demo(torch.folder, "--pytorch", torch.python, **callers)
    assert done.returncode == 0, done.stderr

    heading, roomy, stock, paged = re.split(r"^\d\. ", done.stdout, flags=re.M)
    assert "SIMULATED" in heading
    assert "completes" in roomy
    assert "runs out of memory" in stock
    assert "completes" in paged
    assert "allocator native, paged" in done.stderr

    _, peak, _ = mebibytes(roomy)
    (card,) = mebibytes(stock)
    busy, live, idle = mebibytes(paged)
    assert peak < card < 1.04 * peak
    assert live <= idle < 1.25 * live < busy / 2


def test_a_python_without_pytorch_is_named(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")
    done = demo(tmp_path, "--pytorch", "python3", PYTHONPATH=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "python3 has no PyTorch" in done.stderr


def test_an_unknown_option_is_refused(tmp_path):
    done = demo(tmp_path, "--torch")
    assert (done.returncode, done.stdout) == (64, "")
    assert "usage" in done.stderr
