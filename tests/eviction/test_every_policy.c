/* What must hold for every eviction policy that ships. */
#include "evict/all.h"
#include "traces.h"

#define ALLOCATIONS 6
#define ALLOCATION_BLOCKS 70
#define USED_BLOCKS (ALLOCATIONS * ALLOCATION_BLOCKS)

static void start_with_allocations(const ferry_policy *policy, uint32_t frames)
{
    start_empty(policy->name, frames);
    for (ferry_block first = 0; first < USED_BLOCKS; first += ALLOCATION_BLOCKS)
        device_allocate(device, first, first + ALLOCATION_BLOCKS);
}

static void launch_on(ferry_block first, bool plain)
{
    next_launch(&(ferry_launch_info){
        .identity = first, .allocations = &first, .allocation_count = 1, .plain = plain});
}

/* What a policy hears of an eviction that finds kernels using the block, and is undone. */
static void fail_eviction(ferry_block block)
{
    const bool was_busy = subject.busy[block];
    ferry_event event = {FERRY_EVENT_REMOVE, FERRY_CAUSE_EVICTION, block, .launch = subject.launch};
    subject.busy[block] = true;
    subject.evict.policy->observe(subject.evict_state, &event);
    subject.busy[block] = was_busy;
    event.kind = FERRY_EVENT_ADMIT;
    event.cause = FERRY_CAUSE_IN_USE;
    subject.evict.policy->observe(subject.evict_state, &event);
}

static void do_anything(void)
{
    const ferry_block block = draw(draw(USED_BLOCKS) + 1);
    const ferry_block first = block / ALLOCATION_BLOCKS * ALLOCATION_BLOCKS;
    const uint32_t dice = draw(1000);
    if (dice < 2) {
        device_free(device, block);
        device_allocate(device, first, first + 1 + draw(ALLOCATION_BLOCKS));
    } else if (dice < 20) {
        launch_on(first, dice < 5);
    } else if (dice < 25) {
        go_idle();
    } else if (dice < 75) {
        device_cpu_fault(device, block, dice % 2);
    } else if (dice < 125) {
        device_prefetch(device, block, true);
    } else if (dice < 200 && is_resident(block)) {
        fail_eviction(block);
    } else if (dice < 300) {
        subject.busy[block] = dice % 4 == 0;
    } else {
        read_block(block);
    }
}

static ferry_block ask_for_victim(const ferry_policy *policy)
{
    return policy->choose_victim(subject.evict_state);
}

/* These two keep part of the frames for good, and would rather wait than give those up. */
static bool may_wait(const ferry_policy *policy)
{
    return policy == &policy_evict_default || policy == &policy_evict_cyclic;
}

CASE(each_names_a_victim_that_can_leave_whatever_has_happened)
{
    static const uint32_t sizes[] = {1, 2, 8, 150};
    for (const ferry_policy *const *policy = policies_evict; *policy; policy++) {
        for (size_t size = 0; size < LENGTH(sizes); size++) {
            start_with_allocations(*policy, sizes[size]);
            assert_int_equal(ask_for_victim(*policy), FERRY_NO_BLOCK);
            for (int step = 0; step < 40000; step++) {
                do_anything();
                const ferry_block victim = step % 64 ? FERRY_NO_BLOCK : ask_for_victim(*policy);
                assert_true(victim == FERRY_NO_BLOCK || pager->can_evict(pager, victim));
            }
            assert_true(device_counts(device).evictions > 100);
            if (subject.fallbacks && !may_wait(*policy))
                fail_msg("%s failed to name a victim at %u frames", (*policy)->name, sizes[size]);
        }
    }
}

CASE(each_passes_over_busy_blocks_and_has_no_answer_if_all_are)
{
    for (const ferry_policy *const *policy = policies_evict; *policy; policy++) {
        start((*policy)->name, 8);
        misses_on(0, 1, 2, 3, 4, 5, 6, 7, 0, 3, 3, 3, 7);
        for (ferry_block block = 0; block < 8; block++)
            subject.busy[block] = true;
        assert_int_equal(ask_for_victim(*policy), FERRY_NO_BLOCK);
        subject.busy[3] = false;
        if (*policy != &policy_evict_default)
            assert_int_equal(ask_for_victim(*policy), 3);
    }
}

/* Loops over allocations, and skewed reads between them. */
static void run_mixed_workload(void)
{
    for (uint32_t launch = 0; launch < 120; launch++) {
        const ferry_block first = launch % ALLOCATIONS * ALLOCATION_BLOCKS;
        launch_on(first, false);
        for (ferry_block block = first; block < first + ALLOCATION_BLOCKS; block++) {
            read_block(block);
            if (launch >= 60)
                read_block(draw(draw(USED_BLOCKS) + 1));
        }
    }
}

CASE(none_is_an_alias_of_another)
{
    uint64_t misses[64];
    for (size_t index = 0; policies_evict[index]; index++) {
        start_with_allocations(policies_evict[index], 256);
        run_mixed_workload();
        assert_int_equal(subject.fallbacks, 0);
        misses[index] = device_counts(device).misses;
        for (size_t other = 0; other < index; other++)
            if (misses[other] == misses[index])
                fail_msg("%s misses as often as %s", policies_evict[index]->name,
                         policies_evict[other]->name);
    }
}

/* The one block that was used must leave first, just as if it had not been. */
CASE(a_first_use_is_no_reuse)
{
    static const char *const names[] = {"clock", "sieve", "s3fifo:promote=1", "clock-pro",
                                        "rrip:mode=0"};
    for (size_t index = 0; index < LENGTH(names); index++) {
        start(names[index], 4);
        misses_on(0);
        for (ferry_block block = 1; block <= 4; block++)
            device_prefetch(device, block, true);
        assert_int_equal(residents(0), 0x1e);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_names_a_victim_that_can_leave_whatever_has_happened),
        cmocka_unit_test(each_passes_over_busy_blocks_and_has_no_answer_if_all_are),
        cmocka_unit_test(none_is_an_alias_of_another),
        cmocka_unit_test(a_first_use_is_no_reuse),
    };
    return RUN_TESTS(tests);
}
