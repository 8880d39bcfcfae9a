layer_sources += files(
  'alloc.c', 'backing.c', 'block.c', 'cache_trim.c', 'check.c', 'chunk.c',
  'compact.c', 'context.c', 'evict.c', 'floor.c', 'free.c', 'lookup.c', 'map.c',
  'metrics.c', 'paged_free.c', 'pages.c', 'paging.c', 'pin.c', 'placement.c',
  'pool.c', 'query.c', 'reserve.c', 'sample.c', 'segment.c', 'slab.c',
  'host_pages.c', 'spill.c', 'unspill.c',
  'stream_cache.c', 'tensors.c', 'transfer.c', 'trim.c', 'reclaim.c',
  'gather.c', 'growth.c', 'misses.c', 'remap.c', 'runs.c', 'shard.c',
  'shard_requests.c', 'steady_fit.c', 'unpooled.c', 'view.c', 'waits.c',
  'round_trip.c', 'sleep_repair.c',
  'page_copy.c', 'shared_pages.c', 'sleep.c', 'view_suspend.c', 'wake.c',
)
