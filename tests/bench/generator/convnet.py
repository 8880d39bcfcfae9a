"""The tensors of a residual image classifier in single precision."""

from __future__ import annotations

from dataclasses import dataclass

from autograd import Parameter, Tape
from recorder import FLOAT_BYTES, Recorder, Tensor

STAGE_CHANNELS = (64, 128, 256, 512)
BLOCKS_PER_STAGE = 2
CLASSES = 1000
COLOURS = 3
FILTER_TAPS = 3 * 3


@dataclass(frozen=True)
class Convolution:
    channels: int
    filters: list[Parameter]
    norm: list[Parameter]


@dataclass(frozen=True)
class Stage:
    entry: Convolution  # Halves the height and the width.
    blocks: list[tuple[Convolution, Convolution]]


class ConvNet:
    def __init__(self, recorder: Recorder) -> None:
        self.parameters: list[Parameter] = []
        self._recorder = recorder
        self._stages = [
            self._make_stage(inputs, channels)
            for inputs, channels in zip((COLOURS, *STAGE_CHANNELS), STAGE_CHANNELS)
        ]
        self._head = self._make_parameters(STAGE_CHANNELS[-1] * CLASSES, CLASSES)

    def loss(self, tape: Tape, images: int, height: int, width: int) -> Tensor:
        state = self._recorder.allocate(images * COLOURS * height * width * FLOAT_BYTES)
        for stage in self._stages:
            height, width = (height + 1) // 2, (width + 1) // 2
            pixels = images * height * width
            state = self._convolve(tape, state, stage.entry, pixels)
            for first, second in stage.blocks:
                branch = self._convolve(tape, state.shared(), first, pixels)
                state = tape.add(state, self._convolve(tape, branch, second, pixels))
        mean_bytes = images * STAGE_CHANNELS[-1] * FLOAT_BYTES
        mean = tape.apply([state], mean_bytes, saves_inputs=False)
        logits = tape.apply([mean], images * CLASSES * FLOAT_BYTES, self._head)
        return tape.apply([logits], FLOAT_BYTES)

    def _make_parameters(self, *counts: int) -> list[Parameter]:
        made = [Parameter(self._recorder.allocate(n * FLOAT_BYTES)) for n in counts]
        self.parameters += made
        return made

    def _make_convolution(self, inputs: int, channels: int) -> Convolution:
        filters = self._make_parameters(inputs * channels * FILTER_TAPS)
        return Convolution(channels, filters, self._make_parameters(channels, channels))

    def _make_stage(self, inputs: int, channels: int) -> Stage:
        make = self._make_convolution
        entry = make(inputs, channels)
        blocks = [
            (make(channels, channels), make(channels, channels))
            for _ in range(BLOCKS_PER_STAGE)
        ]
        return Stage(entry, blocks)

    @staticmethod
    def _convolve(
        tape: Tape, source: Tensor, convolution: Convolution, pixels: int
    ) -> Tensor:
        """A convolution, a batch norm, and an activation in place."""
        size_bytes = pixels * convolution.channels * FLOAT_BYTES
        # The kernel works on copies of its operands in another layout.
        workspace_bytes = source.size_bytes + size_bytes
        workspace_bytes += convolution.filters[0].value.size_bytes
        result = tape.apply(
            [source], size_bytes, convolution.filters, workspace_bytes=workspace_bytes
        )
        statistics = [convolution.channels * FLOAT_BYTES] * 2
        return tape.apply(
            [result],
            size_bytes,
            convolution.norm,
            saves_output=True,
            side_bytes=statistics,
        )
