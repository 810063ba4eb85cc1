#include "support/stepped.h"

struct stepped stepped;
struct pager *the_pager;
struct batch batch;

static int protect(void *context, ferry_block first, uint32_t count, unsigned access)
{
    (void)context;
    assert_true(first + count <= STEPPED_BLOCKS && access <= FERRY_WRITE);
    if (stepped.protecting_fails)
        return -ENOMEM;
    for (ferry_block id = first; id < first + count; id++)
        stepped.protections[id] = access;
    return 0;
}

void stepped_open(struct pager_config config)
{
    stepped = (struct stepped){.protecting_fails = false};
    config.reports = stepped.reports;
    config.traffic = stepped.traffic;
    config.reserve_bytes = USUAL_RESERVE_BYTES;
    config.spare_ns = USUAL_SPARE_NS;
    assert_ok(space_init(&stepped.space, 64 * KIB, STEPPED_BLOCKS,
                         (struct protection_port){.protect = protect}));
    assert_ok(ledger_init(&stepped.ledger, STEPPED_BLOCKS));
    assert_ok(pager_create(&stepped.space, &stepped.ledger, &config, &the_pager));
}

void stepped_close(void)
{
    assert_null(pager_check(the_pager));
    pager_destroy(the_pager);
    ledger_destroy(&stepped.ledger);
    space_destroy(&stepped.space);
}

void stepped_allocate(ferry_block first, ferry_block end)
{
    pager_adopt(the_pager, &(struct adoption){.first = first, .end = end});
}

uint64_t stepped_launch(void)
{
    struct work *work = work_create(WORK_CHECKED, NULL, 0);
    assert_non_null(work);
    ledger_begin(&stepped.ledger, work);
    ledger_submit(&stepped.ledger, work, &stepped.launches, stepped.ledger.launches + 1);
    pager_launch(the_pager, NULL);
    return stepped.ledger.launches;
}

void stepped_end_launches(uint64_t last)
{
    stepped.launches.marks_passed = last;
    stepped_catch_up();
}

void stepped_catch_up(void)
{
    ledger_collect(&stepped.ledger);
    for (struct work *work; (work = ledger_take_ended(&stepped.ledger)); free(work))
        pager_note_end(the_pager, work);
}

void stepped_run_lanes(void)
{
    for (bool ran = true; ran;) {
        ran = false;
        pager_plan(the_pager);
        for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
            for (; pager_next_batch(the_pager, lane, &batch); ran = true)
                pager_finish_batch(the_pager, &batch);
        }
    }
}
