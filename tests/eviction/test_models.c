/* The policies whose speed needs a tree or a heap agree, miss for miss, with the plain algorithm.
 */
#include "traces.h"

#include <string.h>

#define MOST_FRAMES 100

static void assert_agrees(const char *policy, void (*reset)(void), bool (*misses)(ferry_block))
{
    static const uint32_t sizes[] = {1, 2, 3, 7, 32, MOST_FRAMES};
    for (size_t index = 0; index < LENGTH(sizes); index++) {
        const uint32_t frames = sizes[index];
        start(policy, frames);
        reset();
        for (uint32_t step = 0; step < 30000; step++) {
            const ferry_block phases[] = {draw(draw(6 * frames) + 1), step % (frames + 1),
                                          draw(2 * frames)};
            const ferry_block block = phases[step / 2000 % LENGTH(phases)];
            assert_int_equal(read_block(block), misses(block));
        }
    }
}

/* ---- RRIP ---- */

static struct ways {
    ferry_block blocks[MOST_FRAMES];
    int values[MOST_FRAMES];
    uint32_t count, insertions;
} ways;

static void reset_ways(void)
{
    ways = (struct ways){.count = 0};
}

static uint32_t distant_way(void)
{
    for (;;) {
        for (uint32_t way = 0; way < ways.count; way++)
            if (ways.values[way] == 3)
                return way;
        for (uint32_t way = 0; way < ways.count; way++)
            ways.values[way]++;
    }
}

static bool rrip_misses(ferry_block block)
{
    for (uint32_t way = 0; way < ways.count; way++) {
        if (ways.blocks[way] == block) {
            ways.values[way] = 0;
            return false;
        }
    }
    const bool bimodal = subject.evict.parameters[0] > 0;
    const uint32_t way = ways.count < pager->frames ? ways.count++ : distant_way();
    ways.blocks[way] = block;
    ways.values[way] = bimodal && ++ways.insertions % 32 ? 3 : 2;
    return true;
}

CASE(rrip_agrees_with_raising_every_value)
{
    assert_agrees("rrip:mode=0", reset_ways, rrip_misses);
    assert_agrees("rrip:mode=1", reset_ways, rrip_misses);
}

/* ---- CLOCK-Pro ---- */

/* The last three also name the hands. A ghost's is the test hand. */
enum kind {
    ABSENT,
    COLD,
    HOT,
    GHOST,
    KINDS
};

static struct ring {
    ferry_block next[BLOCKS], previous[BLOCKS], hands[KINDS];
    enum kind kinds[BLOCKS];
    bool referenced[BLOCKS];
    uint32_t counts[KINDS], cold_target;
} ring;

static void reset_ring(void)
{
    memset(&ring, 0, sizeof ring);
    ring.counts[ABSENT] = BLOCKS;
    ring.cold_target = pager->frames;
}

static void become(ferry_block block, enum kind kind)
{
    ring.counts[ring.kinds[block]]--;
    ring.counts[ring.kinds[block] = kind]++;
    ring.referenced[block] = false;
}

static void unlink_ghost(ferry_block block, int change)
{
    for (int hand = COLD; hand < KINDS; hand++)
        if (ring.hands[hand] == block)
            ring.hands[hand] = ring.next[block];
    ring.next[ring.previous[block]] = ring.next[block];
    ring.previous[ring.next[block]] = ring.previous[block];
    become(block, ABSENT);
    ring.cold_target = (uint32_t)clamp(ring.cold_target + change, 1, pager->frames);
}

static void step(enum kind hand)
{
    const ferry_block block = ring.hands[hand];
    const enum kind kind = ring.kinds[block];
    ring.hands[hand] = ring.next[block];
    if (hand != COLD && kind == GHOST)
        unlink_ghost(block, -1);
    else if (hand == kind)
        become(block, ring.referenced[block] ? HOT : kind == HOT ? COLD : GHOST);
}

static bool clock_pro_misses(ferry_block block)
{
    const enum kind kind = ring.kinds[block];
    if (kind == COLD || kind == HOT) {
        ring.referenced[block] = true;
        return false;
    }
    if (kind == GHOST)
        unlink_ghost(block, 1);
    while (ring.counts[COLD] + ring.counts[HOT] == pager->frames) {
        step(COLD);
        while (ring.counts[GHOST] > pager->frames)
            step(GHOST);
        while (ring.counts[HOT] > pager->frames - ring.cold_target)
            step(HOT);
    }
    if (ring.counts[ABSENT] == BLOCKS)
        ring.previous[block] = ring.hands[COLD] = ring.hands[HOT] = ring.hands[GHOST] = block;
    const ferry_block before = ring.previous[ring.hands[HOT]];
    ring.next[before] = ring.previous[ring.hands[HOT]] = block;
    ring.previous[block] = before;
    ring.next[block] = ring.hands[HOT];
    become(block, kind == GHOST ? HOT : COLD);
    return true;
}

CASE(clock_pro_agrees_with_hands_that_visit_every_entry)
{
    assert_agrees("clock-pro", reset_ring, clock_pro_misses);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rrip_agrees_with_raising_every_value),
        cmocka_unit_test(clock_pro_agrees_with_hands_that_visit_every_entry),
    };
    return RUN_TESTS(tests);
}
