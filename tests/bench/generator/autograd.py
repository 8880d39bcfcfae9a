"""When an eager framework makes and frees activations and gradients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from recorder import Recorder, Tensor


@dataclass(eq=False)
class Parameter:
    value: Tensor
    gradient: Tensor | None = None


@dataclass(frozen=True)
class Node:
    """What the backward pass needs to know of one operation."""

    inputs: Sequence[Tensor]
    output: Tensor
    parameters: Sequence[Parameter]
    saved: Sequence[Tensor]  # The node owns a reference to each.
    workspace_bytes: int


class Tape:
    """One forward pass. In training, it keeps what the backward pass reads."""

    def __init__(self, recorder: Recorder, is_training: bool) -> None:
        self.recorder = recorder
        self.is_training = is_training
        self._nodes: list[Node] = []

    def apply(
        self,
        inputs: Sequence[Tensor],
        output_bytes: int,
        parameters: Sequence[Parameter] = (),
        *,
        saves_inputs: bool = True,
        saves_output: bool = False,
        side_bytes: Sequence[int] = (),
        workspace_bytes: int = 0,
    ) -> Tensor:
        """Runs one operation, which takes over the caller's inputs.

        Side results, such as a mask or a mean, are made only in training.
        """
        output = self.recorder.allocate(output_bytes)
        if self.is_training:
            saved = [self.recorder.allocate(size) for size in side_bytes]
            saved += [each.shared() for each in inputs] if saves_inputs else []
            saved += [output.shared()] if saves_output else []
            self._nodes.append(Node(inputs, output, parameters, saved, workspace_bytes))
        self.recorder.use_workspace(workspace_bytes)
        self.recorder.release(*inputs)
        return output

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        return self.apply([first, second], first.size_bytes, saves_inputs=False)

    def backward(self, loss: Tensor) -> None:
        """Frees the activations, last first, while the gradients appear."""
        # The batch itself is no operation's output, and gets no gradient.
        computed = {node.output for node in self._nodes}
        gradients = {loss: self.recorder.allocate(loss.size_bytes)}
        while self._nodes:
            node = self._nodes.pop()
            for tensor in node.inputs:
                if tensor in computed:
                    gradients[tensor] = self._accumulate(tensor, gradients.get(tensor))
            for each in node.parameters:
                each.gradient = self._accumulate(each.value, each.gradient)
            self.recorder.use_workspace(node.workspace_bytes)
            self.recorder.release(gradients.pop(node.output), *node.saved)

    def _accumulate(self, tensor: Tensor, gradient: Tensor | None) -> Tensor:
        """A second gradient of a tensor is added to the first, in place."""
        fresh = self.recorder.allocate(tensor.size_bytes)
        if gradient is None:
            return fresh
        self.recorder.release(fresh)
        return gradient


class Adam:
    """Its state appears at the first step, among that step's leftovers."""

    def __init__(self, recorder: Recorder, parameters: Sequence[Parameter]) -> None:
        self._recorder = recorder
        self._parameters = parameters
        self._moments: list[Tensor] = []

    def step(self) -> None:
        """Updates all the parameters at once, and drops their gradients."""
        allocate = self._recorder.allocate
        sizes = [each.value.size_bytes for each in self._parameters]
        if not self._moments:
            self._moments = [allocate(size) for size in sizes for _ in range(2)]
        denominators = [allocate(size) for size in sizes]
        self._recorder.release(*denominators)
        for each in self._parameters:
            assert each.gradient, "a step follows a backward pass"
            self._recorder.release(each.gradient)
            each.gradient = None
