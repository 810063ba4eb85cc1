policy_sources += files('all.c', 'default.c', 'never.c', 'ranges.c', 'stages.c')
