"""Runs an operation, named by the first argument, with its operand's pages gone.

The tensor lies in an expandable segment, which is emptied under it. A tensor
before it keeps the addresses reserved.
"""

import sys

import torch
import torch.nn.functional as functional

SHAPE = (8, 8, 512, 512)


def step_optimizer(operand, _):
    weight = torch.nn.Parameter(operand)
    weight.grad = torch.empty_like(weight)
    torch.optim.AdamW([weight], fused=True).step()


OPERATIONS = {
    "add": lambda operand, other: other + operand,
    "softmax": lambda operand, _: operand.softmax(-1),
    "layer_norm": lambda operand, _: functional.layer_norm(operand, SHAPE[-1:]),
    "cat": lambda operand, other: torch.cat([operand, other]),
    "matmul": lambda operand, other: other[0, 0] @ operand[0, 0],
    "batched": lambda operand, other: other @ operand,
    "linear": lambda operand, other: functional.linear(
        other[0, 0], operand[0, 0], other[0, 0, 0]
    ),
    "convolution": lambda operand, other: functional.conv2d(
        operand, other.view(-1)[:72].view(1, 8, 3, 3)
    ),
    "optimizer": step_optimizer,
}


class Unowned:
    """Memory that PyTorch uses without keeping it allocated."""

    def __init__(self, tensor):
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__


def main(operation):
    other = torch.empty(SHAPE, device="cuda")
    # Another stream has a segment of its own, which results do not reuse.
    with torch.cuda.stream(torch.cuda.Stream()):
        kept = torch.empty(40 << 20, dtype=torch.uint8, device="cuda")
        owner = torch.empty_like(other)
    operand = torch.as_tensor(Unowned(owner), device="cuda")
    operation(operand, other)
    torch.cuda.synchronize()
    print(operand.data_ptr(), flush=True)

    del owner
    torch.cuda.empty_cache()
    operation(operand, other)
    torch.cuda.synchronize()
    del kept


if __name__ == "__main__":
    main(OPERATIONS[sys.argv[1]])
