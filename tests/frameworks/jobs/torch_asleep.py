"""PyTorch jobs for a 2 GiB card, which fall asleep. The first argument names one."""

import json
import sys

import torch
from torch_paged import (
    MIB,
    capture_copies,
    card_mib,
    check,
    check_replay,
    empty,
    plant,
    strand,
    take_the_rest,
    wait_for_card,
)

# The simulator's modules take a page each, as part of the context.
MODULES_MIB = 8


def fall_asleep():
    wait_for_card(MODULES_MIB)


def graph():
    small, source = strand(), empty(100)
    captured, result = capture_copies(source)
    for value in (5, 6):
        fall_asleep()
        check_replay(captured, source, result, value)
    plant(source, 7)
    fall_asleep()
    captured.replay()
    check(result, 7)
    check(small, 1)


def moved_pages():
    """A tight job has large handles, and absent pages that a new tensor needs."""
    small, large = strand(), take_the_rest()
    fall_asleep()
    check(large, 2)
    fall_asleep()
    del large
    check(plant(empty(1300), 3), 3)
    check(small, 1)


def cache():
    kept = torch.randint(256, (24 * MIB,), dtype=torch.uint8).cuda()
    plant(empty(1000), 1)
    fall_asleep()
    del kept
    torch.cuda.empty_cache()
    torch.cuda.synchronize()
    return {"free": torch.cuda.mem_get_info()[0] // MIB, "card": card_mib()}


def ending():
    """It ends asleep, with a trained model."""
    global model
    model = torch.nn.Linear(4096, 4096).cuda()
    model(torch.randn(8, 4096).cuda()).sum().backward()
    fall_asleep()


def data_loader():
    """Workers are forked from a sleeping job."""
    rows = torch.randint(256, (8, MIB), dtype=torch.uint8)
    kept = plant(empty(100), 1)
    loader = torch.utils.data.DataLoader(rows, 4, num_workers=2, pin_memory=True)
    for _ in range(2):
        fall_asleep()
        batches = [batch.cuda(non_blocking=True) for batch in loader]
        assert torch.equal(torch.cat([batch.cpu() for batch in batches]), rows)
    check(kept, 1)


print(json.dumps(globals()[sys.argv[1]]()))
