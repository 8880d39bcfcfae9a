"""`vrampool replay --what-if` against the job itself, on cards round its answer."""

MODES = {
    "stock": {},
    "elastic": {"GROWTH_MODE": "elastic"},
    "takeover": {"POOL_FRAMEWORK": "takeover"},
}


def test_each_modes_card_is_within_two_percent(torch):
    job = "torch_sized.py", "mixed"
    trace = torch.folder / "trace.csv"
    torch.run(*job, POOL_TRACE=trace)
    answer = torch.ask("replay", trace, "--what-if")
    assert (answer["recommended"], answer["unseen"]) == ("elastic", [])

    cards = {mode["name"]: mode["smallest_bytes"] for mode in answer["modes"]}
    for name, settings in MODES.items():
        torch.run(*job, card=int(cards[name] * 1.02), **settings)
        torch.run(*job, card=int(cards[name] * 0.98), status=3, **settings)
