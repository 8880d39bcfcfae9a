"""The jobs that are modelled. Each function's name is that of its trace."""

from __future__ import annotations

from autograd import Adam, Tape
from convnet import ConvNet
from recorder import Recorder, Tensor
from splitmix import SplitMix
from transformer import KeyValueCache, Transformer


def finish_step(tape: Tape, loss: Tensor, optimizer: Adam) -> None:
    tape.backward(loss)
    optimizer.step()
    tape.recorder.release(loss)


class LanguageTraining:
    """A model of about 230 million parameters, with its optimizer."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._model = Transformer(recorder, layers=10, width=1024, words=50_000)
        self._optimizer = Adam(recorder, self._model.parameters)

    def train(self, tokens: int) -> None:
        tape = Tape(self._recorder, is_training=True)
        finish_step(tape, self._model.loss(tape, tokens), self._optimizer)

    def evaluate(self, tokens: int) -> Tensor:
        return self._model.loss(Tape(self._recorder, is_training=False), tokens)


def fixed_shape(recorder: Recorder, random: SplitMix) -> None:
    """Training on packed text, so that every step is like the last."""
    job = LanguageTraining(recorder)
    tokens = random.between(8, 16) * random.between(512, 1024, step=8)
    for _ in range(12):
        job.train(tokens)


def variable_length(recorder: Recorder, random: SplitMix) -> None:
    """Training on batches that are padded to their longest sequence."""
    job = LanguageTraining(recorder)
    for _ in range(20):
        job.train(8 * max(random.between(16, 1024) for _ in range(2)))


def train_and_evaluate(recorder: Recorder, random: SplitMix) -> None:
    """Evaluation keeps no activations, so it takes larger batches."""
    job = LanguageTraining(recorder)
    for _ in range(3):
        for _ in range(3):
            job.train(8 * 768)
        losses = [job.evaluate(24 * random.between(256, 768)) for _ in range(4)]
        recorder.release(*losses)


def key_value_cache(recorder: Recorder, random: SplitMix) -> None:
    """Generation, where each token copies the cache into a larger one."""
    model = Transformer(recorder, layers=12, width=2048, words=50_000)
    cache = KeyValueCache(recorder)
    for _ in range(4):
        sequences = random.between(8, 32)
        words = [model.next_words(sequences, random.between(256, 2048), cache)]
        for _ in range(random.between(8, 24)):
            words.append(model.next_words(sequences, 1, cache))
        recorder.release(*words)
        cache.clear()


def variable_images(recorder: Recorder, random: SplitMix) -> None:
    """Training on images whose size changes from batch to batch."""
    model = ConvNet(recorder)
    optimizer = Adam(recorder, model.parameters)
    for _ in range(24):
        height, width = (random.between(224, 512, step=16) for _ in range(2))
        tape = Tape(recorder, is_training=True)
        finish_step(tape, model.loss(tape, 16, height, width), optimizer)


WORKLOADS = (
    fixed_shape,
    variable_length,
    train_and_evaluate,
    key_value_cache,
    variable_images,
)
