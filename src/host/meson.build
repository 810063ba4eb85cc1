sources += files('arena.c', 'chain.c', 'core.c', 'fault.c', 'last_thread.c', 'preload.c',
  'python.c', 'signals.c')
