layer_sources += files(
  'client.c', 'imports.c', 'mapping.c', 'server.c', 'socket.c', 'token.c',
)
