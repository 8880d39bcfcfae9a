idle_library = static_library('idle', 'idle.c', kwargs: layer_settings)
