"""Legacy IPC and pointer queries, for every kind of block."""

import contextlib
import os
import random
import signal
from pathlib import Path

import pytest
from support.processes import started, thread_pool

KIB, MIB = 1 << 10, 1 << 20
SIZES = {"slab": 3000, "chunk": 600 * KIB, "large": 5 * MIB + 512}
INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, PEER_UNSUPPORTED = 1, 2, 201, 217
INVALID_HANDLE, NOT_FOUND, NOT_SUPPORTED, TIMEOUT = 400, 500, 801, 909
CONTEXT, MEMORY_TYPE, SYNC_MEMOPS, BUFFER_ID, ORDINAL, IPC_CAPABLE = 1, 2, 6, 7, 9, 10
RANGE_START, RANGE_SIZE, MAPPED, HANDLE_TYPES, RDMA_CAPABLE, MEMPOOL = (
    11,
    12,
    13,
    14,
    15,
    17,
)
NOBODY = 65534
# A test's own limit has run out by the time that a hung agent is waited for.
EXIT_LIMIT_S = 30


class Agent:
    """A CUDA process. Each command of jobs/agent.c is a method that must succeed."""

    def __init__(self, process):
        self.process = process

    def attempt(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return list(map(int, self.process.stdout.readline().split()))

    def result(self, *words):
        return self.attempt(*words)[0]

    def __getattr__(self, command):
        def call(*operands):
            result, *values = self.attempt(command, *operands)
            assert result == 0, command
            return values[0] if len(values) == 1 else values

        return call

    def filled(self, size, value):
        block = self.alloc(size)
        self.write(block, size, value)
        return block

    def holds(self, block, size, value):
        return self.read(block, size) == [value, value]

    def held_bytes(self):
        return self.release()[0]

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start(machine):
    """Starts agents. Each that a test has not killed must exit well at its end."""
    processes = []
    with contextlib.ExitStack() as stack:

        def start_agent(**settings):
            variables = machine.environment(**{"POOL_IDLE_MS": 5, **settings})
            process = stack.enter_context(
                started([machine.jobs, "agent"], env=variables)
            )
            processes.append(process)
            return Agent(process)

        yield start_agent
        for process in reversed(processes):
            process.stdin.close()
            process.wait(EXIT_LIMIT_S)
    assert {process.returncode for process in processes} <= {0, -signal.SIGKILL}


@pytest.fixture(params=["driver-slab", "driver-chunk", "vmm-slab", "vmm-large"])
def pooled(request, start):
    """An exporter, and a size that the driver's own handles cannot name there."""
    backing, kind = request.param.split("-")
    return start(POOL_BACKING=backing), SIZES[kind]


def share(owner, reader, size, value=1):
    block = owner.filled(size, value)
    return block, reader.open(*owner.export(block))


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_neighbours_and_inner_pointers_open_at_the_right_bytes(start, backing, size):
    owner, reader = start(POOL_BACKING=backing), start()
    blocks = [owner.filled(size, value) for value in (1, 2, 3)]
    assert owner.export(blocks[1] + size // 2) == owner.export(blocks[1])
    views = [reader.open(*owner.export(block + size - 1)) for block in blocks]
    assert [reader.read(view, size) for view in views] == [[1, 1], [2, 2], [3, 3]]

    reader.write(views[1], size, 7)
    owner.write(blocks[2], size, 8)
    reader.close(views[0])
    assert [owner.read(block, size) for block in blocks] == [[1, 1], [7, 7], [8, 8]]
    assert reader.holds(views[2], size, 8)


def test_a_block_in_a_view_opens_whole_and_outlasts_its_free(start):
    owner, reader = start(POOL_BACKING="vmm", POOL_LIMIT="128M"), start()
    parts = [owner.filled(15 * MIB, 1) for _ in range(8)]
    for part in parts[::2]:
        owner.free(part)
    size = 50 * MIB + 512
    block = owner.alloc(size)
    places = [*range(0, size, MIB), size - 1]
    opened = reader.open(*owner.export(block))
    for value, place in enumerate(places):
        owner.write(block + place, 1, value)
    owner.free(block)
    owner.release()
    assert all(
        reader.holds(opened + place, 1, value) for value, place in enumerate(places)
    )
    assert all(owner.holds(part, 15 * MIB, 1) for part in parts[1::2])


@pytest.mark.parametrize("page", ["2M", "32M"])
def test_a_block_of_many_pages_opens_whole_and_leaves_nothing(start, page):
    owner, reader = start(POOL_BACKING="vmm", POOL_VMM_PAGE=page), start()
    before = reader.objects()
    size = 150 * MIB + 512
    owner.alloc(3 * MIB)
    block = owner.alloc(size)
    places = [*range(0, size, 2 * MIB), size - 1]
    view = reader.open(*owner.export(block))
    for value, place in enumerate(places):
        owner.write(block + place, 1, value)
    assert all(
        reader.holds(view + place, 1, value) for value, place in enumerate(places)
    )
    reader.close(view)
    assert reader.objects()[:3] == before[:3]


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_blocks_of_a_floor_can_be_shared(start, backing, size):
    owner, reader = (
        start(POOL_BACKING=backing, GROWTH_MODE="fixed", POOL_LIMIT="2G"),
        start(),
    )
    pairs = [share(owner, reader, size, value) for value in (1, 2)]
    owner.free(pairs[0][0])
    owner.release()
    reader.write(pairs[1][1], size, 3)
    assert owner.holds(pairs[1][0], size, 3)


def test_a_reader_without_vrampool_opens_a_whole_driver_block(start):
    owner, reader = start(), start(preload=[])
    _, view = share(owner, reader, SIZES["large"])
    assert reader.holds(view, SIZES["large"], 1)


def test_ranks_under_mpi_exchange_native_blocks_despite_a_floor(machine, start):
    mpi = [machine.library, machine.programs / "libmpi_lookalike.so"]
    owner = start(preload=mpi, GROWTH_MODE="fixed", POOL_LIMIT="1G")
    reader = start(preload=[])
    block, view = share(owner, reader, SIZES["large"])
    owner.sync_memops(block)
    assert reader.holds(view, SIZES["large"], 1)


def test_a_reader_without_vrampool_gets_a_clean_error_for_other_blocks(start, pooled):
    (owner, size), reader = pooled, start(preload=[])
    assert reader.result("open", *owner.export(owner.alloc(size))) == INVALID_VALUE
    assert reader.holds(reader.filled(size, 4), size, 4)


def test_the_drivers_own_handles_still_open(start):
    owner, reader = start(preload=[]), start(POOL_BACKING="vmm")
    _, view = share(owner, reader, 3000)
    assert reader.holds(view, 3000, 1)
    reader.close(view)


@pytest.mark.parametrize("free", ["free", "free_ordered"])
def test_an_open_block_is_not_reused_moved_or_released(machine, start, pooled, free):
    (owner, size), reader = pooled, start()
    block, view = share(owner, reader, size)
    getattr(owner, free)(block)
    assert owner.result("free", block) == INVALID_VALUE
    owner.release()
    others = [owner.filled(size, 9) for _ in range(5)]
    assert reader.holds(view, size, 1)
    reader.write(view, size, 2)
    for other in others:
        assert owner.holds(other, size, 9)
        owner.free(other)

    held, live = owner.release()
    assert (held >= size, live) == (True, 0)
    reader.close(view)
    machine.wait_for(lambda: owner.held_bytes() == 0)


def test_closing_one_block_unpins_only_that_one(machine, start):
    owner, reader, size = start(POOL_BACKING="vmm"), start(), 4 * MIB
    pairs = [share(owner, reader, size, value) for value in (1, 2)]
    for block, _ in pairs:
        owner.free(block)
    reader.close(pairs[0][1])
    machine.wait_for(lambda: owner.held_bytes() == size)
    assert reader.holds(pairs[1][1], size, 2)


def test_a_block_stays_until_its_last_reader_closes_it(machine, start):
    owner, first, last, size = start(POOL_BACKING="vmm"), start(), start(), 4 * MIB
    pairs = [share(owner, first, size), share(owner, first, 2 * size)]
    view = last.open(*owner.export(pairs[0][0]))
    for block, first_view in pairs:
        owner.free(block)
        first.close(first_view)
    # Once the larger block has gone, the exporter has seen both closes.
    machine.wait_for(lambda: owner.held_bytes() < 2 * size)
    assert owner.held_bytes() == size
    last.close(view)
    machine.wait_for(lambda: owner.held_bytes() == 0)


def test_an_unpinned_block_stays_behind_the_exporters_work(start):
    owner = start(POOL_BACKING="vmm", POOL_FREE="deferred")
    reader, size = start(), 4 * MIB
    block, view = share(owner, reader, size)
    other_handle = owner.export(owner.alloc(size))
    owner.queue_write(block, size, 7)
    owner.free(block)
    reader.close(view)
    # The exporter answers this after it has seen the close.
    reader.open(*other_handle)
    assert owner.alloc(size) != block


def test_a_killed_reader_unpins_even_if_its_child_lives_on(machine, start, pooled):
    (owner, size), reader = pooled, start()
    block, _ = share(owner, reader, size)
    reader.fork(1)
    owner.free(block)
    assert owner.held_bytes() > 0
    reader.kill()
    machine.wait_for(lambda: owner.held_bytes() == 0)


def test_a_readers_reset_closes_its_blocks(machine, start, pooled):
    (owner, size), reader = pooled, start()
    block, view = share(owner, reader, size)
    reader.reset()
    assert reader.result("close", view) == INVALID_VALUE
    assert reader.objects()[:3] == [0, 0, 0]
    assert reader.holds(view := reader.open(*owner.export(block)), size, 1)
    reader.close(view)
    owner.free(block)
    machine.wait_for(lambda: owner.held_bytes() == 0)


def test_an_exporters_reset_ends_its_handles_and_pins(start, pooled):
    (owner, size), reader = pooled, start()
    block, view = share(owner, reader, size)
    stale = owner.export(owner.alloc(size))
    owner.free(block)
    owner.reset()
    assert owner.held_bytes() == 0
    fresh, fresh_view = share(owner, reader, size, 5)
    assert reader.result("open", *stale) == INVALID_HANDLE
    reader.close(view)
    assert reader.holds(fresh_view, size, 5)
    owner.free(fresh)


def test_a_stale_handle_never_opens_the_next_block_at_its_address(start, pooled):
    (owner, size), reader = pooled, start()
    owner.alloc(size)
    block = owner.alloc(size)
    stale = owner.export(block)
    owner.free(block)
    assert reader.result("open", *stale) == INVALID_HANDLE
    assert owner.alloc(size) == block
    assert reader.result("open", *stale) == INVALID_HANDLE
    assert owner.export(block) != stale


def test_a_dead_exporters_blocks_stay_open_and_its_handles_fail(start, pooled):
    (owner, size), reader, late = pooled, start(), start()
    block, view = share(owner, reader, size)
    handles = [owner.export(block), owner.export(owner.alloc(size))]
    owner.fork(1)
    owner.kill()
    assert reader.result("open", *handles[1]) == INVALID_HANDLE
    assert late.result("open", *handles[0]) == INVALID_HANDLE
    assert reader.holds(view, size, 1)
    reader.close(view)


def test_forks_and_their_exits_disturb_neither_side(start, pooled):
    (owner, size), reader = pooled, start()
    block, view = share(owner, reader, size)
    owner.fork(0)
    reader.fork(0)
    owner.free(block)
    _, second = share(owner, reader, size, 2)
    assert [reader.read(view, size), reader.read(second, size)] == [[1, 1], [2, 2]]


@pytest.mark.unsanitized("it sits out the whole timeout, which once is enough")
def test_a_stopped_exporter_gives_a_timeout_and_then_serves_again(machine, start):
    owner, reader, size = start(POOL_BACKING="vmm"), start(), 4 * MIB
    _, first = share(owner, reader, size)
    missed = owner.filled(size, 2)
    handle = owner.export(missed)
    owner.process.send_signal(signal.SIGSTOP)
    os.waitpid(owner.process.pid, os.WUNTRACED)
    result = reader.result("open", *handle)
    owner.process.send_signal(signal.SIGCONT)
    assert result == TIMEOUT

    _, third = share(owner, reader, size, 3)
    assert [reader.read(first, size), reader.read(third, size)] == [[1, 1], [3, 3]]
    owner.free(missed)
    assert owner.held_bytes() == 2 * size


def test_a_block_opened_twice_needs_two_closes(start, pooled):
    (owner, size), reader = pooled, start()
    block, view = share(owner, reader, size)
    _, neighbour = share(owner, reader, size, 2)
    assert reader.open(*owner.export(block)) == view
    assert reader.result("close", view + 512) == INVALID_VALUE
    reader.close(view)
    assert reader.holds(view, size, 1)
    reader.close(view)
    assert reader.result("close", view) == INVALID_VALUE
    assert reader.result("range", view) == NOT_FOUND
    assert reader.holds(neighbour, size, 2)


def test_a_close_waits_for_the_readers_queued_work(start, pooled):
    (owner, size), reader = pooled, start()
    block, view = share(owner, reader, size)
    reader.queue_write(view, size, 6)
    reader.close(view)
    assert owner.holds(block, size, 6)
    reader.wait()


def test_opening_and_closing_ruin_no_capture_on_either_side(machine, start, pooled):
    (owner, size), reader = pooled, start()
    block = owner.filled(size, 1)
    for agent in (owner, reader):
        agent.begin_capture()
    reader.close(reader.open(*owner.export(block)))
    for agent in (owner, reader):
        agent.end_capture()
    reader.close(reader.open(*owner.export(block)))
    owner.free(block)
    machine.wait_for(lambda: owner.held_bytes() == 0)


def test_opens_that_race_frees_give_the_right_bytes_or_an_error(
    machine, start, backing, free_mode
):
    owner = start(POOL_BACKING=backing, POOL_FREE=free_mode, POOL_IDLE_MS=0)
    sizes = [3000, 300 * KIB, *([3 * MIB] if backing == "vmm" else [])]
    offers, chance = [], random.Random(1)

    def offer(value):
        size = chance.choice(sizes)
        block = owner.filled(size, value)
        return block, size, value, owner.export(block)

    def read_some(seed):
        reader, pick, opened = start(), random.Random(seed), 0
        while opened < 40:
            _, size, value, handle = pick.choice(offers)
            result, view = reader.attempt("open", *handle)
            assert result in (0, INVALID_HANDLE)
            if result == 0:
                assert reader.holds(view, size, value)
                reader.close(view)
                opened += 1

    offers += map(offer, range(4))
    with thread_pool(3) as threads:
        readings = [threads.submit(read_some, seed) for seed in range(3)]
        while not all(reading.done() for reading in readings):
            i = chance.randrange(len(offers))
            owner.free(offers[i][0])
            offers[i] = offer(chance.randrange(256))
    for reading in readings:
        reading.result()
    for block, *_ in offers:
        owner.free(block)
    machine.wait_for(lambda: owner.held_bytes() == 0)


def test_two_processes_share_both_ways(start, backing):
    first, second = start(POOL_BACKING=backing), start(POOL_BACKING=backing)
    views = [share(first, second, 3000, 1)[1], share(second, first, 3000, 2)[1]]
    assert [second.read(views[0], 3000), first.read(views[1], 3000)] == [[1, 1], [2, 2]]


def test_a_reader_on_another_card_and_its_peers_reach_the_block(
    machine, start, backing
):
    machine.cards = "4G,4G,4G"
    owner, size = start(POOL_BACKING=backing), 3000
    reader = start(CUDA_VISIBLE_DEVICES="1,2,0")
    past_block, past = share(owner, reader, size)
    reader.write(past, size, 2)
    reader.use(1)
    reader.enable_peer(0)
    reader.use(0)
    future_block, future = share(owner, reader, size)
    reader.use(1)
    reader.write(past, size, 3)
    reader.queue_write(future, size, 4)
    reader.use(0)
    reader.close(future)
    assert [owner.read(past_block, size), owner.read(future_block, size)] == [
        [3, 3],
        [4, 4],
    ]


def test_a_reader_without_peer_access_gets_the_drivers_error(machine, start, backing):
    machine.cards = "4G,4G"
    owner, reader = start(POOL_BACKING=backing), start(SIMGPU_DENY="peer")
    block = owner.alloc(3000)
    reader.use(1)
    assert reader.result("open", *owner.export(block)) == PEER_UNSUPPORTED
    owner.free(block)
    machine.wait_for(lambda: owner.held_bytes() == 0)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_only_the_same_user_may_open_and_needs_no_privilege(start):
    owner, reader = start(POOL_BACKING="vmm"), start()
    handle = owner.export(owner.filled(3000, 1))
    reader.become(NOBODY)
    assert reader.result("open", *handle) == INVALID_HANDLE

    unprivileged = start(POOL_BACKING="vmm")
    block = unprivileged.filled(3000, 2)
    unprivileged.become(NOBODY)
    handle = unprivileged.export(block)
    assert owner.result("open", *handle) == INVALID_HANDLE
    assert reader.holds(reader.open(*handle), 3000, 2)


def test_bad_exports_and_handles_get_clean_errors(start, pooled):
    (owner, size), reader = pooled, start()
    kept, freed = owner.filled(size, 1), owner.alloc(size)
    owner.free(freed)
    for address in (freed, 0, owner.alloc_ordered(size)):
        assert owner.result("export", address) == INVALID_VALUE
    handle = owner.export(kept)
    assert owner.result("open", *handle) == INVALID_CONTEXT
    for word in range(8):
        damaged = list(handle)
        damaged[word] ^= 1 << random.Random(word).randrange(64)
        assert reader.result("open", *damaged) == INVALID_VALUE

    view = reader.open(*handle)
    for misuse in ("free", "export", "retain"):
        assert reader.result(misuse, view) == INVALID_VALUE
    assert reader.holds(view, size, 1)


def test_no_thread_or_socket_exists_before_the_first_export(start):
    owner = start()
    tasks = Path(f"/proc/{owner.process.pid}/task")
    block = owner.alloc(3000)
    owner.export(owner.alloc(SIZES["large"]))
    before = len(list(tasks.iterdir()))
    owner.export(block)
    owner.export(block)
    assert len(list(tasks.iterdir())) == before + 1


EXPORTER_CALLS = [
    "cuIpcGetMemHandle",
    "cuMemExportToShareableHandle",
    "cuCtxPushCurrent",
]
READER_CALLS = [
    *("cuIpcOpenMemHandle", "cuIpcCloseMemHandle", "cuMemImportFromShareableHandle"),
    *("cuMemAddressReserve", "cuMemAddressFree", "cuMemMap", "cuMemUnmap"),
    *("cuMemSetAccess", "cuMemRelease", "cuCtxSynchronize"),
]


def test_each_failure_on_either_side_is_clean_and_retried(machine, start, backing):
    size = SIZES["large" if backing == "vmm" else "slab"]
    host = [] if machine.is_sanitized else ["host"]
    preload = [
        machine.library,
        *(machine.programs / "libhost_failure.so" for _ in host),
    ]
    owner = start(POOL_BACKING=backing, preload=preload, POOL_IDLE_MS=-1)
    reader = start(preload=preload, POOL_IDLE_MS=-1)
    block, view = share(owner, reader, size)
    reader.close(view)
    handle, before = owner.export(block), reader.objects()

    for agent, names in ((owner, EXPORTER_CALLS), (reader, READER_CALLS)):
        for name in names + host:
            for nth in range(1, 6):
                agent.fail(name, nth)
                view = reader.open(*handle)
                assert reader.holds(view, size, 1)
                if reader.result("close", view):
                    reader.close(view)
                agent.fail(name, 0)
                assert reader.objects() == before, (name, nth)
    owner.free(block)
    machine.wait_for(lambda: owner.held_bytes() == 0)


def test_an_open_block_answers_range_queries_as_itself(start, pooled):
    (owner, size), reader = pooled, start()
    context, _ = reader.use(0)
    views = [share(owner, reader, size)[1] for _ in range(2)]
    for view in views:
        for inside in (view, view + size // 2, view + size - 1):
            assert reader.range(inside) == [view, size]
            for attribute, value in {
                RANGE_START: view,
                RANGE_SIZE: size,
                CONTEXT: context,
            }.items():
                assert reader.attribute(inside, attribute) == [value, value]
    assert reader.attribute(views[0], BUFFER_ID) != reader.attribute(
        views[1], BUFFER_ID
    )


def describe(agent, allocate, size):
    context, pool = agent.use(0)
    block = getattr(agent, allocate)(size)
    names = {0: 0, context: "context", pool: "pool", block: "start"}
    asked = [
        CONTEXT,
        MEMORY_TYPE,
        ORDINAL,
        IPC_CAPABLE,
        RANGE_START,
        RANGE_SIZE,
        MAPPED,
    ]
    asked += [HANDLE_TYPES, MEMPOOL, *([RDMA_CAPABLE] if allocate == "alloc" else [])]
    return {
        a: [names.get(v, v) for v in agent.attribute(block + size - 1, a)]
        for a in asked
    }


@pytest.mark.parametrize("allocate", ["alloc", "alloc_ordered"])
def test_pointer_attributes_match_native_memory(start, backing, allocate):
    ours, native = start(POOL_BACKING=backing), start(preload=[])
    for size in SIZES.values():
        assert describe(ours, allocate, size) == describe(native, allocate, size)


def test_a_freed_block_is_unknown_though_the_pool_keeps_its_memory(start, pooled):
    owner, size = pooled
    owner.alloc(size)
    block = owner.alloc(size)
    owner.free(block)
    assert owner.attempt("attribute", block, MEMORY_TYPE) == [INVALID_VALUE, 0, 0]
    assert owner.result("sync_memops", block) == INVALID_VALUE


def test_sync_memops_can_be_set_by_default(start):
    owner = start()
    for size in SIZES.values():
        block = owner.alloc(size)
        owner.sync_memops(block)
        assert owner.attribute(block, SYNC_MEMOPS) == [1, 1]


def test_a_refusal_of_sync_memops_on_mapped_pages_names_the_remedy(machine, start):
    owner = start(POOL_BACKING="vmm")
    assert owner.result("sync_memops", owner.alloc(3000)) == NOT_SUPPORTED
    assert "POOL_BACKING=driver" in machine.messages()


def test_live_pages_stay_put_while_their_neighbours_are_moved_and_released(start):
    """A reader's mapping stands for a network card's, which follows the pages."""
    owner, reader, size = start(POOL_BACKING="vmm", POOL_LIMIT="64M"), start(), 4 * MIB
    blocks = [owner.alloc(size) for _ in range(16)]
    view = reader.open(*owner.export(blocks[7]))
    for block in blocks[::2]:
        owner.free(block)
    owner.free(owner.filled(32 * MIB, 9))
    owner.release()
    owner.write(blocks[7], size, 5)
    assert reader.holds(view, size, 5)
