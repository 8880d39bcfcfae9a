"""The tensors of a decoder-only language model in half precision."""

from __future__ import annotations

from dataclasses import dataclass

from autograd import Parameter, Tape
from recorder import FLOAT_BYTES, HALF_BYTES, INDEX_BYTES, Recorder, Tensor

HEAD_WIDTH = 64
MATRIX_WORKSPACE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Linear:
    outputs: int
    parameters: list[Parameter]


@dataclass(frozen=True)
class Layer:
    attention_norm: list[Parameter]
    query_key_value: Linear
    projection: Linear
    feed_forward_norm: list[Parameter]
    up: Linear
    down: Linear


class KeyValueCache:
    """Each layer's keys and values, which grow by concatenation."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tensors: dict[tuple[int, str], Tensor] = {}

    def extend(self, layer: int, added_bytes: int) -> None:
        for name in (layer, "keys"), (layer, "values"):
            old = self._tensors.get(name)
            size_bytes = added_bytes + (old.size_bytes if old else 0)
            self._tensors[name] = self._recorder.allocate(size_bytes)
            if old:
                self._recorder.release(old)

    def clear(self) -> None:
        self._recorder.release(*self._tensors.values())
        self._tensors.clear()


class Transformer:
    def __init__(self, recorder: Recorder, layers: int, width: int, words: int) -> None:
        self.parameters: list[Parameter] = []
        self._recorder = recorder
        self._width = width
        self._embedding = self._make_parameters(words * width)
        self._layers = [self._make_layer() for _ in range(layers)]
        self._final_norm = self._make_parameters(width, width)
        self._head = self._make_linear(width, words)
        self._matrix_workspace: Tensor | None = None

    def loss(self, tape: Tape, tokens: int) -> Tensor:
        """The cross entropy of a batch, taken in single precision."""
        logits = self._linear(tape, self._hidden(tape, tokens), self._head, tokens)
        size_bytes = tokens * self._head.outputs * FLOAT_BYTES
        widened = tape.apply([logits], size_bytes, saves_inputs=False)
        logs = tape.apply([widened], size_bytes, saves_inputs=False, saves_output=True)
        return tape.apply([logs], FLOAT_BYTES)

    def next_words(self, sequences: int, length: int, cache: KeyValueCache) -> Tensor:
        """Reads `length` more tokens of each sequence, and samples one."""
        tape = Tape(self._recorder, is_training=False)
        hidden = self._hidden(tape, sequences * length, cache)
        logits = self._linear(tape, hidden, self._head, sequences)
        shares = tape.apply([logits], sequences * self._head.outputs * FLOAT_BYTES)
        return tape.apply([shares], sequences * INDEX_BYTES)

    def _make_parameters(self, *counts: int) -> list[Parameter]:
        made = [Parameter(self._recorder.allocate(n * HALF_BYTES)) for n in counts]
        self.parameters += made
        return made

    def _make_linear(self, inputs: int, outputs: int) -> Linear:
        return Linear(outputs, self._make_parameters(inputs * outputs, outputs))

    def _make_layer(self) -> Layer:
        width = self._width
        return Layer(
            attention_norm=self._make_parameters(width, width),
            query_key_value=self._make_linear(width, 3 * width),
            projection=self._make_linear(width, width),
            feed_forward_norm=self._make_parameters(width, width),
            up=self._make_linear(width, 4 * width),
            down=self._make_linear(4 * width, width),
        )

    def _hidden(
        self, tape: Tape, tokens: int, cache: KeyValueCache | None = None
    ) -> Tensor:
        batch = self._recorder.allocate(tokens * INDEX_BYTES)
        state = tape.apply([batch], tokens * self._width * HALF_BYTES, self._embedding)
        for number, layer in enumerate(self._layers):
            branch = self._norm(tape, state.shared(), layer.attention_norm, tokens)
            branch = self._linear(tape, branch, layer.query_key_value, tokens)
            if cache:
                cache.extend(number, state.size_bytes)
            branch = self._attend(tape, branch, tokens)
            branch = self._linear(tape, branch, layer.projection, tokens)
            state = tape.add(state, self._drop_out(tape, branch))

            branch = self._norm(tape, state.shared(), layer.feed_forward_norm, tokens)
            branch = self._linear(tape, branch, layer.up, tokens)
            branch = tape.apply([branch], branch.size_bytes)  # The activation.
            branch = self._linear(tape, branch, layer.down, tokens)
            state = tape.add(state, self._drop_out(tape, branch))
        return self._norm(tape, state, self._final_norm, tokens)

    def _linear(self, tape: Tape, source: Tensor, linear: Linear, rows: int) -> Tensor:
        # The matrix library takes its workspace at first use, and keeps it.
        if not self._matrix_workspace:
            self._matrix_workspace = self._recorder.allocate(MATRIX_WORKSPACE_BYTES)
        size_bytes = rows * linear.outputs * HALF_BYTES
        return tape.apply([source], size_bytes, linear.parameters)

    def _attend(self, tape: Tape, source: Tensor, tokens: int) -> Tensor:
        """A fused kernel, which keeps one sum for each head and no scores."""
        return tape.apply(
            [source],
            tokens * self._width * HALF_BYTES,
            saves_output=True,
            side_bytes=[tokens * (self._width // HEAD_WIDTH) * FLOAT_BYTES],
            workspace_bytes=tokens * self._width * FLOAT_BYTES,
        )

    @staticmethod
    def _norm(
        tape: Tape, source: Tensor, parameters: list[Parameter], tokens: int
    ) -> Tensor:
        statistics = [tokens * FLOAT_BYTES] * 2
        return tape.apply(
            [source], source.size_bytes, parameters, side_bytes=statistics
        )

    @staticmethod
    def _drop_out(tape: Tape, source: Tensor) -> Tensor:
        if not tape.is_training:
            return source
        mask_bytes = source.size_bytes // HALF_BYTES
        return tape.apply(
            [source], source.size_bytes, saves_inputs=False, side_bytes=[mask_bytes]
        )
