"""Real PyTorch's workers are known as ranks of one job."""


def test_a_stray_tensor_leaves_a_spawned_rank_its_card(torch):
    fixed = {"GROWTH_MODE": "fixed", "POOL_FRACTION": 0.8}
    done = torch.run("torch_stray.py", card="24G,24G", **fixed)
    assert sorted(said["rank"] for said in done.said) == [0, 1]
    assert not torch.records("oom")
