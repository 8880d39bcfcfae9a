sharing_library = static_library('sharing',
  'channel.c', 'exports.c', 'imports.c', 'loan.c', 'pointers.c', 'token.c',
  'view.c',
  kwargs: layer_settings,
)
