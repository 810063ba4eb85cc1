sources += files('cache.c', 'gaps.c', 'heap.c', 'run.c', 'slab.c')
