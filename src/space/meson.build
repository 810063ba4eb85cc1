sources += files(
  'advice.c',
  'protection.c',
  'space.c',
  'tier.c',
)
