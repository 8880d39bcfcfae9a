foreach name : ['pattern', 'search', 'trace']
  test('cli_' + name,
    executable('test_' + name, 'test_@0@.c'.format(name),
      include_directories: includes,
      dependencies: [cli_dependencies, cmocka],
    ),
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
    protocol: 'tap',
  )
endforeach
