/*
 * In place of values, each copy of the block has a bit that says whether it holds every write so
 * far. That covers any number of writes, to any part of the block.
 */

#define HOST 0
#define FRAME 1
#define IN_TRANSIT 2

bool current[3] = { true, false, false };
bool defined = true; /* false from a discard or a free until the next write */
bool discarding;

#define is_stale(copy) (defined && !current[copy])

inline forget_contents()
{
    defined = false;
    current[HOST] = false;
    current[FRAME] = false;
    current[IN_TRANSIT] = false
}

inline load(copy)
{
    forbid(stale_read, is_stale(copy))
}

/* A write by a kernel that overlaps a discard may count as coming before it. */
inline store(copy, races_with_discard)
{
    forbid(lost_write, is_stale(copy));
    if
    :: defined || !(races_with_discard) ->
        forget_contents();
        defined = true;
        current[copy] = true
    :: else
    fi
}

inline access_frame(word, access, races_with_discard)
{
    forbid(frame_reused, !(word & OUR_FRAME));
    if
    :: access == READ -> load(FRAME)
    :: else -> store(FRAME, races_with_discard)
    fi
}

/* A copy takes time: its destination is torn meanwhile, and a write to either end spoils it. */
inline begin_copy(to, from)
{
    forbid(frame_reused, !block.has_frame);
    current[IN_TRANSIT] = current[from];
    current[to] = current[to] && current[from];
    forbid(lost_write, is_stale(HOST) && is_stale(FRAME) && is_stale(IN_TRANSIT))
}

inline end_copy(to)
{
    forbid(frame_reused, !block.has_frame);
    current[to] = current[IN_TRANSIT];
    current[IN_TRANSIT] = false;
    forbid(lost_write, is_stale(HOST) && is_stale(FRAME))
}

/* The frame goes to another block, so every number that named it is poisoned. */
inline frames_release()
{
    forbid(lost_write, is_stale(HOST));
    current[FRAME] = false;
    block.has_frame = false;
    block.frame_current = false;

    block.order = block.order & ~OUR_FRAME;
    table.order = table.order & ~OUR_FRAME;
    for (i : 0 .. WARPS + STREAMS - 1) {
        entries[i].order = entries[i].order & ~OUR_FRAME
    }
    for (i : 0 .. LAST) {
        table.lease[i] = table.lease[i] & ~OUR_FRAME;
        streams[i].cached_lease = streams[i].cached_lease & ~OUR_FRAME
    }
}
