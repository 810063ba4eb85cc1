sources += files('arena.c', 'chain.c', 'core.c', 'fault.c', 'last_thread.c', 'peer_server.c',
  'preload.c', 'python.c', 'signals.c')
