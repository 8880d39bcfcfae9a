budget_library = static_library('budget', 'budget.c', kwargs: layer_settings)
