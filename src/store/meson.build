sources += files('attempt.c', 'disk.c', 'feeder.c', 'file.c', 'pace.c', 'patch.c', 'extents.c',
                 'spill.c', 'store.c', 'twins.c', 'workers.c')
sources += files(liburing.found() ? 'ring.c' : 'ring_absent.c')
sources += files(lz4.found() ? 'codec_lz4.c' : 'codec_absent.c')
