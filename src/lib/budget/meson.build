layer_sources += files(
  'budget.c', 'group.c', 'ledger.c', 'requests.c', 'wakeup.c',
)
