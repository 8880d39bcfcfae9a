budget_library = static_library('budget',
  'bell.c', 'budget.c', 'neighbours.c', 'roster.c',
  kwargs: layer_settings,
)
