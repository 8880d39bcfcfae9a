subdir('compat')

# Everything below the hooks. The unit tests link with it too.
layers_library = static_library('layers',
  'process/background.c', 'process/lifecycle.c',
  'routes/array.c', 'routes/async.c', 'routes/bypass.c', 'routes/capture.c',
  'routes/context.c', 'routes/cudnn_probe.c', 'routes/graph.c', 'routes/ipc.c',
  'routes/malloc.c', 'routes/meminfo.c', 'routes/mempool.c',
  'routes/passthrough.c', 'routes/pointer.c', 'routes/pooled.c', 'routes/vmm.c',
  'reclaim/idle.c', 'reclaim/neighbours.c', 'reclaim/pressure.c',
  'reclaim/release.c', 'reclaim/retry.c',
  'frameworks/cupy.c', 'frameworks/environment.c', 'frameworks/gil.c',
  'frameworks/jax.c', 'frameworks/monitor.c', 'frameworks/paddle.c',
  'frameworks/python.c', 'frameworks/pytorch.c', 'frameworks/sampler.c',
  'frameworks/tensorflow.c',
  'device/device.c', 'device/mempools.c', 'device/overhead.c',
  'device/pending_frees.c', 'device/refusal.c', 'device/setup.c',
  'device/snapshot.c', 'device/supply.c', 'device/unpooled.c',
  'ipc/client.c', 'ipc/imports.c', 'ipc/mapping.c', 'ipc/server.c',
  'ipc/socket.c', 'ipc/token.c',
  'log/advice.c', 'log/identity.c', 'log/json.c', 'log/log.c',
  'log/state_file.c', 'log/text.c', 'log/trace.c',
  'pool/alloc.c', 'pool/block.c', 'pool/check.c', 'pool/chunk.c',
  'pool/compact.c', 'pool/context.c', 'pool/floor.c', 'pool/free.c',
  'pool/lookup.c', 'pool/map.c', 'pool/metrics.c', 'pool/pages.c', 'pool/pin.c',
  'pool/placement.c', 'pool/pool.c', 'pool/query.c', 'pool/reserve.c',
  'pool/segment.c', 'pool/slab.c', 'pool/stream_cache.c', 'pool/trim.c',
  'stats/frameworks.c', 'stats/holders.c',
  'budget/budget.c', 'budget/group.c', 'budget/ledger.c', 'budget/requests.c',
  'budget/wakeup.c',
  'common/background_lock.c', 'common/config.c', 'common/thread.c',
  'driver/capture.c', 'driver/context.c', 'driver/driver.c', 'driver/fence.c',
  'driver/mem.c', 'driver/nvml.c', 'driver/peers.c', 'driver/vmm.c',
  'heap/bins.c', 'heap/heap.c',
  kwargs: layer_settings,
  link_with: base_library,
)

intercept_sources = files(
  'intercept/api.c', 'intercept/dlsym.c', 'intercept/entry.S',
  'intercept/hooks.c', 'intercept/nvml.c', 'intercept/proc_address.c',
  'intercept/runtime.c', 'intercept/start.c',
)
exports_map = meson.current_source_dir() / 'intercept/exports.map'
