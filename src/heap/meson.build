sources += files('cache.c', 'gaps.c', 'heap.c', 'reservation.c', 'run.c', 'slab.c')
