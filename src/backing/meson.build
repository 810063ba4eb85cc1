backing_sources = files('backing.c')
sources += backing_sources
