"""What the simulator lets real PyTorch do, and what it catches it doing."""

import pytest

EXPANDABLE = {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}
KERNELS_OF_2_11 = {"matmul": "cublasSgemm_v2", "batched": "cublasSgemmStridedBatched"}


@pytest.mark.parametrize("pool", [False, True], ids=["no_pool", "pool"])
def test_it_captures_under_expandable_segments(torch, pool):
    done = torch.run("torch_cases.py", "expandable_graph", pool=pool, **EXPANDABLE)
    assert done.said == [{"is_expandable": [True]}]


def test_it_trains_while_streams_run_unasked(torch):
    (said,) = torch.run(
        *["torch_train.py", "transformer", "conv_net", "gpt2"],
        SIMGPU_PACE="background",
        GROWTH_MODE="naive_best_fit",
        POOL_IDLE_MS=1,
    ).said
    assert torch.inside()["peak_live_bytes"] == said["peak_live_bytes"]


@pytest.mark.parametrize(
    ("operation", "kernel"),
    [
        ("add", "elementwise_kernel"),
        ("softmax", "softmax"),
        ("layer_norm", "layer_norm"),
        ("cat", "CatArray"),
        ("optimizer", "multi_tensor_apply"),
        ("matmul", "cublasGemmEx"),
        ("batched", "cublasGemmStridedBatchedEx"),
        ("linear", "cublasLtMatmul"),
        ("convolution", "cudnnBackendExecute"),
    ],
)
def test_an_operand_on_an_absent_page_faults(torch, operation, kernel):
    done = torch.run("torch_absent.py", operation, pool=False, status=1, **EXPANDABLE)
    (address,) = done.said
    (fault,) = (line for line in done.stderr.splitlines() if "simgpu: " in line)
    if torch.name == "torch-2.11":
        kernel = KERNELS_OF_2_11.get(operation, kernel)
    assert kernel in fault
    assert f"reads {address:#x}, which is not mapped" in fault
