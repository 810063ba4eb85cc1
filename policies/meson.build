policy_sources = []
subdir('evict')
subdir('place')
subdir('plain')
subdir('prefetch')
