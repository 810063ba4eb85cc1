sources += files(
  'advice.c',
  'protection.c',
  'space.c',
  'tier.c',
  'tier_flush.c',
  'tier_slots.c',
)
