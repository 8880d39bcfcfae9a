"""Real TensorFlow and Keras."""

MIB = 1 << 20
GIB = 1 << 30


def test_a_model_trains_in_every_mode(tensorflow, modes):
    growth, mode = modes
    (said,) = tensorflow.run(
        "keras_train.py", GROWTH_MODE=growth, POOL_FRAMEWORK=mode
    ).said
    device, inside = tensorflow.device(), tensorflow.inside()
    assert inside["name"] == "tensorflow"
    assert inside["stranded_bytes"] is inside["fragmentation_percent"] is None
    assert inside["peak_live_bytes"] == (None if mode == "ignore" else said["peak"])
    if mode == "takeover" or growth == "elastic":
        assert inside["allocator"] == "cuda_malloc_async"
        assert device["ordered_backing"] == "vmm"
        assert said["peak"] <= device["peak_live_bytes"] < said["peak"] + MIB
    if growth in ("auto_growth", "elastic") and mode != "ignore":
        assert device["peak_held_bytes"] < 256 * MIB
    assert device["refusals"] == 0


def test_a_fraction_holds_it_and_leaves_room_for_cudnn(tensorflow):
    tensorflow.run("keras_train.py", POOL_FRACTION=0.3)
    device = tensorflow.device()
    cap = 0.3 * 24 * GIB
    assert cap - 2 * GIB < device["peak_held_bytes"] < cap - GIB
    assert device["refusals"] == 0


def test_under_elastic_it_gives_back_what_it_frees(tensorflow):
    settings = {"GROWTH_MODE": "elastic"}
    (said,) = tensorflow.run("tensorflow_freed.py", "idle", card="4G", **settings).said
    assert said["before"] >= 1024
    assert said["after"] <= 64


def test_under_elastic_its_free_memory_serves_another_library(tensorflow):
    job = ["tensorflow_freed.py", "pressure"]
    (said,) = tensorflow.run(*job, card="4G", GROWTH_MODE="elastic").said
    assert said == {"was_served": True, "was_refused": True}


def test_the_text_says_that_its_inside_is_unseen(tensorflow):
    log = tensorflow.run("keras_train.py", POOL_LOG=None).stderr
    summary = log[log.index("vrampool[") :]
    assert "allocator bfc; its inside is unseen" in summary
    assert "index" not in summary
