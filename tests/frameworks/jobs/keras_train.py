"""Trains a Keras conv net, and checks copies both ways."""

import json

import keras
import numpy as np
import tensorflow as tf

random = np.random.default_rng(0)
originals = [random.bytes(size) for size in (1, 511, 70_000, 25_000_003)]
with tf.device("GPU:0"):
    copies = [tf.identity(np.frombuffer(data, np.uint8)) for data in originals]
assert all("GPU" in copy.backing_device for copy in copies)

model = keras.Sequential(
    [
        keras.Input((32, 32, 3)),
        keras.layers.Conv2D(16, 3, activation="relu"),
        keras.layers.MaxPooling2D(),
        keras.layers.Flatten(),
        keras.layers.Dense(64, activation="relu"),
        keras.layers.Dense(10),
        # XLA keeps an array of constants in a variable of its module.
        keras.layers.Rescaling(list(range(1, 11))),
    ]
)
model.compile(optimizer="adam", loss="mse")
images = random.random((128, 32, 32, 3), np.float32)
targets = random.random((128, 10), np.float32)
model.fit(images, targets, batch_size=32, epochs=2, verbose=0)
assert all("GPU" in weight.value.device for weight in model.weights)

assert [copy.numpy().tobytes() for copy in copies] == originals
print(json.dumps(tf.config.experimental.get_memory_info("GPU:0")))
