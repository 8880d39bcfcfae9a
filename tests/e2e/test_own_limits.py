"""TensorFlow's and JAX's own limits, with a program that makes their calls."""

import shutil

import pytest

UNLIMITED_MIB = 768  # The most that a job asks for.
TENSORFLOW = "libtensorflow_job"
JAX = "xla_cuda_plugin_job"
FILL = "fill_an_allocator_twice"
SWITCHES = {"PYTORCH_ALLOC_CONF", "TF_GPU_ALLOCATOR", "XLA_PYTHON_CLIENT_ALLOCATOR"}


@pytest.fixture
def got(machine):
    """Runs a job under a framework's file name, and gives the MiB of each fill."""

    def run(name, *arguments, launcher=(), **settings):
        program = shutil.copy(machine.jobs, machine.folder / name)
        settings = {"POOL_FRAMEWORK": "takeover", "POOL_LIMIT": "1G", **settings}
        done = machine.run(*launcher, program, *arguments, **settings)
        return [int(line) for line in done.stdout.split()]

    return run


@pytest.mark.parametrize("backing", ["auto", "driver", "none"])
def test_tensorflows_threshold_is_its_limit(machine, got, backing):
    assert got(TENSORFLOW, FILL, 128, POOL_BACKING=backing) == [128, 128]
    record = machine.records("oom")[-1]
    assert (record["cause"], record["recovered"]) == ("cap", False)
    assert "TensorFlow's own limit" in record["advice"]


def test_each_virtual_device_has_its_own(got):
    assert got(TENSORFLOW, "fill_two_virtual_devices") == [160, 64]


def test_the_log_warns_if_virtual_devices_cannot_be_told_apart(machine, got):
    job = "fill_a_virtual_device_on_an_unknown_stream"
    assert got(TENSORFLOW, job) == [UNLIMITED_MIB]
    assert "memory_limit does not hold" in machine.messages()


@pytest.mark.parametrize(
    ("cap", "reserve_mib", "expected"),
    [("800M", 225, UNLIMITED_MIB), ("800M", 224, 576), ("900M", 225, 672)],
    ids=["its default", "no reserve of its", "also three quarters"],
)
def test_tensorflows_default_is_not_held(got, cap, reserve_mib, expected):
    job = "fill_an_allocator_with_a_reserve"
    assert got(TENSORFLOW, job, reserve_mib, POOL_LIMIT=cap) == [expected]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"POOL_LIMIT": "512M"}, 384),
        ({"XLA_CLIENT_MEM_FRACTION": ".25"}, 256),
        ({"XLA_PYTHON_CLIENT_MEM_FRACTION": " 125e-3 "}, 128),
        ({"XLA_CLIENT_MEM_FRACTION": ".25", "SIMGPU_DENY": "vmm"}, 256),
    ],
)
def test_jaxs_fraction_is_a_share_of_the_cap(machine, got, settings, expected):
    elastic = {"POOL_FRAMEWORK": None, "GROWTH_MODE": "elastic"}
    assert got(JAX, FILL, 0, **elastic, **settings) == [expected] * 2
    assert "JAX's own limit" in machine.records("oom")[-1]["advice"]


def test_the_log_warns_of_a_fraction_that_cannot_be_read(machine, got):
    assert got(JAX, FILL, 0, XLA_CLIENT_MEM_FRACTION="0.2_5") == [UNLIMITED_MIB] * 2
    assert 'its fraction "0.2_5"' in machine.messages()


def test_other_libraries_are_neither_counted_nor_refused(machine, got):
    job = "another_library_allocates_beside_a_full_allocator"
    assert got(TENSORFLOW, job, machine.programs / "libplugin_driver.so") == [64, 64]


def test_a_failed_call_changes_no_count(got):
    assert got(TENSORFLOW, "a_failed_call_changes_no_count") == [64] * 3


def test_any_other_programs_threshold_is_no_limit(got):
    assert got("job", FILL, 128) == [UNLIMITED_MIB] * 2


@pytest.mark.parametrize(
    ("name", "variable", "value"),
    [
        (TENSORFLOW, "TF_GPU_ALLOCATOR", "cuda_malloc_async"),
        (JAX, "XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async"),
    ],
)
def test_a_job_that_chose_the_allocator_has_no_limit(
    machine, got, name, variable, value
):
    assert got(name, FILL, 128, **{variable: value}) == [UNLIMITED_MIB] * 2
    assert "does not hold" not in machine.messages()
    assert got(name, "choose_the_allocator_and_fill_it", variable) == [UNLIMITED_MIB]
    assert f"has set {variable}={value} itself" in machine.messages()


@pytest.mark.unsanitized("runs a program of the system")
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_it_holds_in_a_job_that_a_shell_starts(got, shell):
    launcher = [shell, "-c", '"$@"', shell]
    assert got(TENSORFLOW, FILL, 128, launcher=launcher) == [128, 128]


@pytest.mark.unsanitized("runs a program of the system")
@pytest.mark.parametrize(
    ("settings", "allocator"),
    [
        ({}, "cuda_async"),
        ({"POOL_FRAMEWORK": "auto", "POOL_BACKING": "vmm"}, "cuda_async"),
        ({"XLA_PYTHON_CLIENT_ALLOCATOR": "bfc"}, "bfc"),
        ({"POOL_FRAMEWORK": "cooperate"}, None),
        ({"POOL_FRAMEWORK": "ignore"}, None),
        ({"POOL_BACKING": "driver"}, None),
        ({"POOL_BACKING": "none"}, None),
        ({"TF_FORCE_UNIFIED_MEMORY": "1"}, None),
    ],
)
def test_elastic_switches_jax_and_tensorflow(machine, settings, allocator):
    lines = machine.run("env", GROWTH_MODE="elastic", **settings).stdout.splitlines()
    variables = dict(line.partition("=")[::2] for line in lines)
    assert variables.get("XLA_PYTHON_CLIENT_ALLOCATOR") == allocator
    assert variables.get("TF_GPU_ALLOCATOR") == (allocator and "cuda_malloc_async")
    assert "PYTORCH_ALLOC_CONF" not in variables
    grows = settings.get("POOL_FRAMEWORK") != "ignore"
    assert (variables.get("XLA_PYTHON_CLIENT_PREALLOCATE") == "false") == grows
    assert (variables.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true") == grows


def test_the_log_warns_that_unified_memory_is_not_given(machine, got):
    got(TENSORFLOW, FILL, 128)
    assert "unified" not in machine.messages().lower()
    got(TENSORFLOW, "ask_for_unified_memory_late")
    assert "TF_FORCE_UNIFIED_MEMORY has no effect" in machine.messages()
    got(TENSORFLOW, FILL, 2048)
    assert "has asked for 2.00 GiB and can get only 1.00 GiB" in machine.messages()


@pytest.mark.unsanitized("runs a program of the system")
@pytest.mark.parametrize("is_in_child", [False, True])
@pytest.mark.parametrize(
    ("variable", "kept"),
    [
        ("TF_FORCE_UNIFIED_MEMORY", {"PYTORCH_ALLOC_CONF"}),
        ("POOL_DISABLE", set()),
        ("PYTORCH_CUDA_ALLOC_CONF", SWITCHES - {"PYTORCH_ALLOC_CONF"}),
        ("LD_PRELOAD", SWITCHES - {"PYTORCH_ALLOC_CONF"}),
    ],
)
def test_takeover_spares_what_needs_the_frameworks_own_allocator(
    machine, variable, kept, is_in_child
):
    saver = machine.programs / "libmemory_saver.so"
    value = f"{saver}:{machine.library}" if variable == "LD_PRELOAD" else "1"
    command = ["env", f"{variable}={value}", "env"] if is_in_child else ["env"]
    settings = {} if is_in_child else {variable: value}
    lines = machine.run(*command, POOL_FRAMEWORK="takeover", **settings).stdout
    assert {line.partition("=")[0] for line in lines.splitlines()} & SWITCHES == kept
