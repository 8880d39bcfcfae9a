"""PyTorch and CuPy jobs are run again as their advice says."""

import pytest

MIB = 1 << 20

# A small tensor keeps a large segment, and then a larger one is wanted.
STRANDS = """
large = empty(800)
del large
small = empty(20)
large = empty(900)
"""
TRAINS = """
from torch import nn
with torch.device("cuda"):
    layer = nn.TransformerEncoderLayer(512, 8, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(32000, 512), encoder, nn.Linear(512, 32000))
for _ in range(2):
    tokens = torch.randint(32000, (24, 1024)).cuda()
    model.zero_grad()
    logits = model(tokens).flatten(0, 1)
    nn.functional.cross_entropy(logits, tokens.flatten()).backward()
    del logits
"""
UNPAGEABLE = {"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK": 1}


@pytest.fixture
def pytorch(trial):
    start = """
    import torch
    def empty(mib):
        return torch.empty(int(mib * 2**20), dtype=torch.uint8, device="cuda")
    """
    return trial("torch", start)


@pytest.mark.parametrize(
    "settings",
    [
        {"POOL_FRAMEWORK": "cooperate", "POOL_BACKING": "none"},
        {"POOL_BACKING": "driver", "GROWTH_MODE": "fixed", "POOL_FRACTION": 1},
    ],
    ids=str,
)
def test_what_stands_in_the_way_of_paging_is_named(pytorch, settings):
    job = pytorch(STRANDS, **settings)
    job.following(job.fails("page_cache", "fragmentation")).completes()


def test_expandable_segments_that_strand_memory_give_way_to_paging(pytorch):
    script = "kept = [empty(10) for _ in range(80)][::2]; large = empty(400)"
    job = pytorch(script, PYTORCH_ALLOC_CONF="expandable_segments:True")
    job.following(job.fails("page_cache", "fragmentation")).completes()


@pytest.mark.parametrize(
    "options",
    [
        {"card": "1G,1G", "SIMGPU_DENY": "peer"},
        {"GROWTH_MODE": "elastic", **UNPAGEABLE},
    ],
    ids=["no peer access", "a guard fails"],
)
def test_a_cache_that_cannot_be_paged_is_made_expandable(pytorch, options):
    job = pytorch(STRANDS, **options)
    job.following(job.fails("expand_segments", "fragmentation")).completes()


def test_waste_has_one_advice_and_the_job_then_fits_a_tight_cap(pytorch):
    job = pytorch(STRANDS, card="24G")
    advice = job.is_advised("page_cache")
    assert job.summary_advice() == [advice.text]
    cap = int(job.row()["peak_tensor_bytes"] * 1.03)
    assert job.row()["peak_held_bytes"] > 1.5 * cap
    job.following(advice).but(POOL_LIMIT=cap).completes()


@pytest.mark.parametrize(
    "settings",
    [{"POOL_LIMIT": "12G"}, {"POOL_FRACTION": 0.5, "GROWTH_MODE": "fixed"}],
    ids=str,
)
def test_tensors_that_outgrow_a_cap_are_not_called_fragmented(pytorch, settings):
    job = pytorch(TRAINS, card="24G", **settings)
    advice = job.fails("raise_cap", "cap")
    assert "GROWTH_MODE" not in advice.text
    assert job.following(advice).completes().row()["peak_tensor_bytes"] > 12 << 30


def test_nor_are_those_that_outgrow_the_card(pytorch):
    job = pytorch(TRAINS, card="12G")
    advice = job.fails("larger_card", "card_full")
    assert "was still growing" in advice.text and "a smaller batch" in advice.text
    job.edited("(24, 1024)", "(12, 1024)").completes()


def test_fragmentation_under_a_cap_is_cured_whether_or_not_more_comes(pytorch):
    job = pytorch(STRANDS, card="24G", POOL_LIMIT=int(920 * MIB * 1.05))
    advice = job.fails("page_cache", "fragmentation")
    assert advice.text.startswith("GROWTH_MODE=elastic")
    job.following(advice).completes()
    grown = job.but(script=job.script + "more = empty(200)\n")
    grown.following(advice, outgrows=True).completes()


@pytest.mark.parametrize("more", [0, 100])
def test_a_job_that_grows_close_to_its_cap_is_told_to_raise_it(pytorch, more):
    script = f"""
    gap = empty(150); del gap
    kept = [empty(size) for size in (20, 600, 310, {more})]
    """
    job = pytorch(script, card="24G", POOL_LIMIT="1000M")
    advice = job.fails("raise_cap", "cap")
    assert "if the cap must stay, GROWTH_MODE=elastic may be enough" in advice.text
    assert "GROWTH_MODE" not in advice.applied_to({})
    job.following(advice).completes()
    if not more:
        job.but(GROWTH_MODE="elastic").completes()


def test_a_small_leak_is_not_blamed_for_a_huge_request(pytorch):
    script = "kept = [empty(2) for _ in range(60)]; empty(2000)"
    job = pytorch(script, POOL_STACKS=1)
    job.fails("larger_card", "card_full")
    assert job.row()["leaks"]


def test_an_idle_neighbours_cache_is_named_with_its_cure(pytorch):
    script = "large = empty(15 * 1024); del large; small = empty(20)"
    neighbour = pytorch(script, card="24G")
    job = pytorch("large = empty(12 * 1024)", card="24G")
    with neighbour.as_neighbour(spare_bytes=14 << 30) as pid:
        advice = job.fails("neighbour_cache", "card_full")
    assert list(advice.processes) == [pid]
    assert advice.processes[pid].endswith("python job.py")
    with neighbour.following(advice, whose="neighbour").as_neighbour():
        job.following(advice).completes()


@pytest.mark.parametrize("mode", [None, "fixed"])
def test_its_own_fraction_is_raised(pytorch, mode):
    script = "empty(1); torch.cuda.set_per_process_memory_fraction(0.5); empty(800)"
    job = pytorch(script, GROWTH_MODE=mode)
    advice = job.fails("raise_pytorch_limit", "cap")
    call, value = advice.call().rstrip(")"), advice.text.split(" to ")[1].split(",")[0]
    job.edited(f"{call}0.5)", f"{call}{value})").completes()


def test_a_job_that_keeps_moving_pages_is_given_room(pytorch):
    script = """
    streams, small = [torch.cuda.Stream(), torch.cuda.Stream()], []
    for step in range(40):
        with torch.cuda.stream(streams[step % 2]):
            empty(700 if step < 2 else 650)
            small += [empty(20)] if step < 2 else []
    """
    job = pytorch(script, GROWTH_MODE="elastic")
    advice = job.is_advised("more_room")
    assert job.summary_advice() == [advice.text]
    assert job.but(card=advice.size_bytes()).completes().device()["page_moves"] == 0


def test_a_leak_is_traced_to_its_line_and_mended_there(pytorch):
    script = """
    import ctypes, time
    kept = []
    for step in range(400):
        scratch = empty(30)
        kept.append(torch.empty(2**20, device="cuda"))
        ctypes.CDLL(None).vrampool_write_report()
        time.sleep(0.002)
    """
    job = pytorch(script)
    traced = job.following(job.is_advised("find_line", status=1))
    name, number = traced.fails("fix_line").line()
    line = job.script.splitlines()[number - 1]
    assert name.endswith("job.py")
    mended = traced.edited(line, line.removesuffix(")") + ".sum().item())")
    assert mended.completes().row()["leaks"] is False


def test_a_cache_that_is_in_another_librarys_way_is_emptied(trial, tensorflow):
    start = """
    import os, sys
    # CuPy names calls that the simulated libraries lack, but makes none of them.
    sys.setdlopenflags(os.RTLD_LAZY)
    import cupy, gpu
    """
    script = """
    cupy.empty(800 << 20, cupy.uint8)
    gpu.await_cache("cupy")
    gpu.take_with_gil(600)
    """
    # Its wheel needs NVIDIA's math libraries, which came with TensorFlow.
    folders = tensorflow.python.parents[1].glob("lib/*/site-packages/nvidia/*/lib")
    path = ":".join(map(str, folders))
    job = trial("cupy", start)(script, LD_LIBRARY_PATH=path)
    advice = job.fails("empty_cache")
    job.edited("gpu.take", f"{advice.call()}; gpu.take").completes()
