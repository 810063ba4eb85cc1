/* Spin prints the name of the one that an assertion finds set. ONLY=name ignores the others. */
bool stale_read, lost_write, frame_reused, slot_reused, livelock;
bool wrong_mapping, invariant_broken, freed_early, ended_early;
/* Not a violation: a search that finds this shows that the model can get somewhere. */
bool witness;
#ifdef ONLY
#define forbid(violation, condition) violation = (condition); assert(!ONLY); violation = false
#else
#define forbid(violation, condition) violation = (condition); assert(!violation)
#endif

#define when(condition, action) if :: (condition) -> action :: else fi
