layer_sources += files(
  'cap.c',
  'budget.c', 'claims.c', 'file_thread.c', 'group.c', 'host_memory.c',
  'job_key.c', 'ledger.c', 'needs.c', 'ranking.c', 'requests.c', 'siblings.c',
  'status_table.c', 'wakeup.c',
)
