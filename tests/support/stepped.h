/* A pager with no device or threads, for tests that step it by hand. */
#ifndef SUPPORT_STEPPED_H
#define SUPPORT_STEPPED_H

#include "pager/entry.h"
#include "support/harness.h"

#define STEPPED_BLOCKS 64

extern struct stepped {
    struct space space;
    struct ledger ledger;
    struct timeline launches; /* its marks are the numbers of checked launches */
    uint8_t reports[STEPPED_BLOCKS];
    uint32_t traffic[STEPPED_BLOCKS];
    unsigned protections[STEPPED_BLOCKS];
    bool protecting_fails;
} stepped;
extern struct pager *the_pager;
extern struct batch batch;

/* With blocks of 64 KiB, none of them allocated. It fills in the table's arrays. */
void stepped_open(struct pager_config config);
/* Checks the invariants first. */
void stepped_close(void);

void stepped_allocate(ferry_block first, ferry_block end);
/* Returns the number of the checked launch. */
uint64_t stepped_launch(void);
void stepped_end_launches(uint64_t last);
/* Tells the pager of the work that has ended on any timeline. */
void stepped_catch_up(void);
/* With no checked launch in flight: makes every move that needs no time to pass. */
void stepped_run_lanes(void);

#endif
