/*
 * Lanes are coroutines, which stop before each operation of platform.h. Those that have stopped at
 * the same place in the code are a group, and take that step together. When a group divides, one
 * part goes on and the others are parked until it comes to their place, meets them to share a
 * value, or ends. So lanes rejoin later than on a GPU, and one that waits or spins stalls its warp.
 */
/* Fortified, longjmp refuses to change stacks. swapcontext costs a system call for each step. */
#undef _FORTIFY_SOURCE

#include "portability/warp.h"

#include "base/os.h"
#include "support/harness.h"

#include <stdlib.h>
#include <ucontext.h>

#define STACK_BYTES (128 * KIB)
/* A parked lane may wait for all the work of the others, which takes up to three million steps. */
#define STARVED_AFTER_STEPS 10000000

#define FOR_EACH_LANE_OF(lane, lanes)                                                              \
    for (unsigned left = (lanes), lane; left && ((lane) = __builtin_ctz(left), true);              \
         left &= left - 1)

/* Which part of a divided group goes on. */
enum order {
    SMALLEST_FIRST,
    LARGEST_FIRST,
    AT_RANDOM,
};

struct lane {
    sigjmp_buf context;
    uint64_t last_step;
    unsigned companions; /* its group when it last asked for the active lanes */
    unsigned awaited;    /* lanes that must come here before it goes on */
    uint32_t offer;
};

struct warp {
    const ferry_kernel *kernel;
    const ferry_view *view;
    const void *args;
    enum order order;
    unsigned short random[3];

    sigjmp_buf scheduler;
    uint64_t step;
    unsigned alive, group, yet_to_step; /* sets of lanes */
    unsigned current;
    const void *places[WARP_LANES];
    uint32_t offers[WARP_LANES]; /* as they were when the step began */
    struct lane lanes[WARP_LANES];
};

static _Thread_local struct warp *warp;
static atomic_bool hangs_expected;
static _Atomic unsigned hangs;

void warp_expect_hangs(bool expected)
{
    hangs_expected = expected;
}

unsigned warp_hangs(void)
{
    return hangs;
}

/* ---- Choosing a group ---- */

static unsigned random_number(void)
{
    return (unsigned)nrand48(warp->random);
}

static unsigned group_of(unsigned member)
{
    unsigned group = 0;
    for (unsigned lane = 0; lane < WARP_LANES; lane++)
        group |= (unsigned)(warp->places[lane] == warp->places[member]) << lane;
    return group & warp->alive;
}

static unsigned priority(unsigned group)
{
    const unsigned size = (unsigned)__builtin_popcount(group);
    if (warp->order == AT_RANDOM)
        return random_number();
    return warp->order == LARGEST_FIRST ? size : WARP_LANES - size;
}

static unsigned first_group_among(unsigned lanes)
{
    unsigned first = 0;
    for (unsigned group, highest = 0; lanes; lanes &= ~group) {
        group = group_of((unsigned)__builtin_ctz(lanes));
        const unsigned rank = priority(group);
        if (rank >= highest) {
            highest = rank;
            first = group;
        }
    }
    return first;
}

static unsigned starved_lanes(void)
{
    unsigned starved = 0;
    FOR_EACH_LANE_OF(lane, warp->alive)
    if (warp->step - warp->lanes[lane].last_step > STARVED_AFTER_STEPS)
        starved |= 1U << lane;
    if (starved && !hangs_expected)
        harness_die(warp->kernel->name, 0, "every lane of a lock-step warp gets a turn");
    if (starved)
        hangs++;
    return starved;
}

static unsigned next_group(void)
{
    unsigned candidates = warp->step % 1024 ? 0 : starved_lanes();
    if (!candidates)
        candidates = warp->group & warp->alive ? warp->group & warp->alive : warp->alive;

    /* Lanes that wait for each other in a circle are let go, and fail at their next shuffle. */
    for (unsigned tried = 0;;) {
        const unsigned group = first_group_among(candidates);
        tried |= group;
        candidates = 0;
        FOR_EACH_LANE_OF(lane, group)
        candidates |= warp->lanes[lane].awaited & warp->alive & ~tried;
        if (!candidates)
            return group;
    }
}

/* ---- Running ---- */

/* The lanes of a group take their step in no fixed order. */
static sigjmp_buf *next_context(void)
{
    if (!warp->yet_to_step)
        return &warp->scheduler;
    const unsigned upper = warp->yet_to_step & ~0U << random_number() % WARP_LANES;
    warp->current = (unsigned)__builtin_ctz(upper ? upper : warp->yet_to_step);
    warp->yet_to_step &= ~(1U << warp->current);
    return &warp->lanes[warp->current].context;
}

static void hand_over(sigjmp_buf context)
{
    if (!sigsetjmp(context, false))
        siglongjmp(*next_context(), 1);
}

static void run_lane(void)
{
    hand_over(warp->lanes[warp->current].context);
    ferry_view view = *warp->view;
    view.thread = view.thread * WARP_LANES + warp->current;
    view.threads *= WARP_LANES;
    warp->kernel->emulate(&view, warp->args);
    warp->alive &= ~(1U << warp->current);
    siglongjmp(*next_context(), 1);
}

static void create_lane(unsigned lane, char *stack)
{
    ucontext_t context;
    require(getcontext(&context) == 0);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(&context, run_lane, 0);
    warp->current = lane;
    if (!sigsetjmp(warp->scheduler, false))
        setcontext(&context);
}

static void take_step(void)
{
    warp->group = warp->yet_to_step = next_group();
    warp->step++;
    FOR_EACH_LANE_OF(lane, warp->group)
    {
        warp->offers[lane] = warp->lanes[lane].offer;
        warp->lanes[lane].last_step = warp->step;
    }
    hand_over(warp->scheduler);
}

void warp_run(const ferry_kernel *kernel, const ferry_view *view, const void *args)
{
    char *stacks = os_reserve(WARP_LANES * STACK_BYTES);
    warp = malloc(sizeof *warp);
    require(stacks && warp);
    *warp = (struct warp){.kernel = kernel,
                          .view = view,
                          .args = args,
                          .order = (view->launch + view->thread) % WARP_ORDERS,
                          .random = {1, (unsigned short)view->launch, (unsigned short)view->thread},
                          .alive = ~0U};
    for (unsigned lane = 0; lane < WARP_LANES; lane++)
        create_lane(lane, stacks + lane * STACK_BYTES);
    while (warp->alive)
        take_step();
    free(warp);
    os_unreserve(stacks, WARP_LANES * STACK_BYTES);
}

/* ---- What lanes call ---- */

#define CALLER __builtin_return_address(0)

static struct lane *this_lane(void)
{
    return &warp->lanes[warp->current];
}

static void stop_at(const void *place)
{
    warp->places[warp->current] = place;
    hand_over(this_lane()->context);
}

/* Before Volta these operations wait for nobody, and a lane that is absent gives rubbish. */
static void meet_at(const void *place, unsigned lanes, uint32_t offer)
{
    this_lane()->offer = offer;
    stop_at(place);
    require(lanes >> warp->current & 1);
    require((lanes & ~warp->group) == 0);
}

unsigned warp_lane(void)
{
    return warp->current;
}

bool warp_lane_goes_first(void)
{
    return (warp->yet_to_step | 1U << warp->current) == warp->group;
}

void warp_step(void)
{
    stop_at(CALLER);
}

unsigned warp_active_lanes(void)
{
    stop_at(CALLER);
    return this_lane()->companions = warp->group;
}

/* Here the compiler rejoins the lanes that have parted since they looked for their peers. */
void warp_converge(unsigned lanes)
{
    this_lane()->awaited = lanes | this_lane()->companions;
    meet_at(CALLER, lanes, 0);
    this_lane()->awaited = 0;
}

uint32_t warp_shuffle(unsigned lanes, uint32_t value, unsigned source)
{
    meet_at(CALLER, lanes, value);
    require(lanes >> source & 1);
    return warp->offers[source];
}

bool warp_all(unsigned lanes, bool vote)
{
    bool all = true;
    meet_at(CALLER, lanes, vote);
    FOR_EACH_LANE_OF(lane, lanes)
    all &= warp->offers[lane] != 0;
    return all;
}
