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


def test_a_trace_shows_what_a_snapshot_does(torch):
    trace, snapshot = torch.folder / "trace.csv", torch.folder / "snapshot.pickle"
    torch.run("torch_recorded.py", snapshot, card="2G", POOL_TRACE=trace)

    def ask(path):
        answer = torch.ask("replay", path, "--what-if")
        (stock,) = (mode for mode in answer["modes"] if mode["name"] == "stock")
        kinds = {note["kind"] for note in answer["unseen"]} - {"other_libraries"}
        return answer["peak_live_bytes"], stock["smallest_bytes"], kinds

    live, card, kinds = ask(trace)
    assert (live, card, kinds) == ask(snapshot)
    assert kinds == {"last_refusal", "caught_refusals", "private_pools"}
    # Two pools of 300 MiB, and the 200 MiB that the side stream's tensor keeps.
    assert 0 <= (card >> 20) - (100 + 2 * 300 + 200 + 3000) <= 8
