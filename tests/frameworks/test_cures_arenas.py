"""TensorFlow and JAX jobs are run again as their advice says."""

import pytest

GIB = 1 << 30

KERAS = """
import keras, numpy
layers = [keras.layers.Dense(4096) for _ in range(3)]
model = keras.Sequential([keras.Input((64,)), *layers])
model.compile(optimizer="adam", loss="mse", jit_compile=False)
model.fit(numpy.zeros((64, 64)), numpy.zeros((64, 4096)), verbose=0)
"""
# The step's tensors are gone by the time that the error ends the script.
STEP = """
def step():
    try:
        tensors = [fill(gib) for gib in {}]
    finally:
        tensors = None
step()
"""


@pytest.fixture
def tensorflow(trial):
    start = """
    import tensorflow as tf
    def fill(gib):
        return tf.fill([int(gib * 1024), 2**18], 0.0)
    def limit(mib):
        part = tf.config.LogicalDeviceConfiguration(memory_limit=mib)
        (card,) = tf.config.list_physical_devices("GPU")
        tf.config.set_logical_device_configuration(card, [part])
    """
    return trial("tensorflow", start)


@pytest.fixture
def jax(trial):
    start = """
    import jax
    # JAX skips CUDA unless it finds a device file, and a simulated card has none.
    jax._src.hardware_utils.has_visible_nvidia_gpu = lambda: True
    def fill(gib):
        return jax.numpy.zeros((int(gib * 1024), 2**18)).block_until_ready()
    """
    return trial("jax", start)


def test_an_arena_that_is_nearly_empty_is_left(tensorflow):
    job = tensorflow(KERAS, card="24G")
    advice = job.is_advised("leave_arena")
    assert job.row()["peak_held_bytes"] > 22 * GIB
    assert job.summary_advice() == [advice.text]
    cured = job.following(advice).completes()
    assert cured.row()["peak_held_bytes"] < 1.2 * cured.row()["peak_tensor_bytes"]
    cured.following(cured.advice("lower_cap")).completes()


def test_a_neighbours_arena_is_named_with_its_cure(tensorflow):
    neighbour = tensorflow("kept = fill(0.5)", card="24G")
    job = tensorflow("", card="24G").but(script="import gpu; gpu.take(12000)\n")
    with neighbour.as_neighbour(spare_bytes=20 * GIB) as pid:
        advice = job.fails("neighbour_cache", "card_full")
    assert list(advice.processes) == [pid]
    with neighbour.following(advice, whose="neighbour").as_neighbour():
        job.following(advice).completes()


def test_keras_under_a_cap_that_is_too_low(tensorflow):
    job = tensorflow(KERAS, card="24G", POOL_LIMIT="800M")
    advice = job.fails("raise_cap", "cap")
    job.following(advice).completes()


def test_tensorflow_on_a_card_that_is_too_small(tensorflow):
    job = tensorflow(STEP.format([4, 5]), card="8G")
    advice = job.fails("larger_card", "card_full")
    job.following(advice).but(card=advice.size_bytes("at least ")).completes()


def test_tensorflows_own_limit_is_removed(tensorflow):
    job = tensorflow("limit(2048)" + STEP.format([1.5, 1.5]), card="8G")
    advice = job.fails("raise_tensorflow_limit", "cap")
    mib = -(-advice.size_bytes("at least ") >> 20)
    job.following(advice).edited("limit(2048)", f"limit({mib})").completes()


def test_an_error_that_gives_no_size(tensorflow):
    script = "kept = fill(3); added = tf.raw_ops.AddV2(x=kept, y=kept); added + kept"
    job = tensorflow(script, card="10100M")
    advice = job.fails("leave_arena", "card_full")
    assert "gave no size" in advice.text
    job.following(advice).completes()


def test_gaps_in_an_arena(tensorflow):
    script = "kept = [fill(1) for _ in range(6)][::2]; fill(3)"
    job = tensorflow(script, card="8G")
    job.following(job.fails("leave_arena", "fragmentation")).completes()


@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ([4, 3], {}),
        ([2, 3], {"GROWTH_MODE": "elastic", "XLA_PYTHON_CLIENT_MEM_FRACTION": 0.5}),
    ],
    ids=["its 75%", "a fraction of its own"],
)
def test_jaxs_own_limit_is_raised(jax, sizes, settings):
    job = jax(STEP.format(sizes), card="8G", **settings)
    job.following(job.fails("raise_jax_limit", "cap")).completes()


def test_jax_on_a_card_that_is_too_small(jax):
    job = jax(STEP.format([4, 5]), card="8G")
    advice = job.fails("larger_card")
    job.following(advice).but(card=advice.size_bytes("at least ")).completes()


def test_a_lower_cap_allows_for_jaxs_share_of_it(jax):
    job = jax("kept = fill(10)", card="24G", GROWTH_MODE="elastic")
    job.following(job.is_advised("lower_cap")).completes()
