base_library = static_library('base',
  'advice.c', 'advice_cap.c', 'advice_neighbours.c', 'advice_shortage.c',
  'advice_table.c', 'control.c',
  'buffer.c', 'clock.c', 'elf.c', 'elf_file.c', 'fork_gate.c', 'hash.c',
  'interval_set.c', 'lock.c', 'message.c', 'object_pool.c', 'options.c',
  'output.c', 'parse.c', 'sleep_words.c', 'standard_error.c', 'state_folder.c',
  'trend.c', 'units.c',
  kwargs: layer_settings,
)
