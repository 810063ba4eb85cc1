/* What the interposer needs in order to stream shelved data. None of these starts Ferry. */
#include "api/api.h"
#include "api/private.h"
#include "backend/notice.h"
#include "base/size.h"

#include <errno.h>

/* Enough for each buffer to be worth waking several threads for. */
#define SHELVED_BUFFERS_BYTES (36 * MIB)

typedef bool block_test(const struct runtime *runtime, ferry_block id);

/* How many of the bytes are in blocks that get the same answer as the first. */
static size_t run_length(struct runtime *runtime, const char *start, size_t size, block_test *test,
                         bool *answer)
{
    const size_t offset = (size_t)(start - runtime->arena.base);
    const struct block_range blocks = runtime_blocks_around(runtime, offset, size);
    ferry_block end = blocks.first + 1;
    runtime_lock(runtime);
    *answer = test(runtime, blocks.first);
    while (end < blocks.end && test(runtime, end) == *answer)
        end++;
    runtime_unlock(runtime);
    return MIN(size, end * runtime->settings.block_size - offset);
}

static bool is_out_of_reach(const struct runtime *runtime, ferry_block id)
{
    return pager_is_out_of_reach(runtime->pager, id);
}

/* If another thread brings it in and out meanwhile, bytes that it left alone keep their values. */
static bool is_in_unpinned_home(const struct runtime *runtime, ferry_block id)
{
    const struct tier *tier = &runtime->space.tier;
    const struct tier_block *pooled = &tier->blocks[id];
    const bool has_no_news =
        pooled->state == SLOT_ABSENT || (pooled->state == SLOT_PRESENT && !pooled->dirty &&
                                         !pooled->writing && !tier->window.written[id]);
    return is_out_of_reach(runtime, id) && !runtime->settings.host_budget && has_no_news &&
           pooled->home == HOME_SPILL;
}

static const char *home_of(const struct runtime *runtime, const char *start)
{
    return runtime->arena.frames + (start - runtime->arena.base);
}

/* Starts writing blocks out of their slots, so that the next reading finds them at home. */
static void send_home(struct runtime *runtime, const char *start, size_t size)
{
    const struct block_range blocks =
        runtime_blocks_around(runtime, (size_t)(start - runtime->arena.base), size);
    runtime_lock(runtime);
    for (ferry_block id = blocks.first; !runtime->settings.host_budget && id < blocks.end; id++)
        if (is_out_of_reach(runtime, id) && !space_file_mode(&runtime->space, id))
            (void)pager_flush(runtime->pager, &(struct flush){id, id, id, id, id + 1});
    runtime_unlock(runtime);
}

size_t ferry_private_shelved_run(const char *start, size_t size, bool *is_shelved)
{
    struct runtime *runtime = api_running();
    *is_shelved = false;
    return runtime && runtime_may_shelve(runtime)
               ? run_length(runtime, start, size, is_out_of_reach, is_shelved)
               : size;
}

int ferry_private_read_shelved(char *to, const char *from, size_t size)
{
    DEFER_CANCELLATION;
    struct runtime *runtime = api_running();
    int error = runtime ? 0 : -ENOTSUP;
    for (size_t done = 0, length; !error && done < size; done += length) {
        const char *start = from + done;
        bool is_home;
        length = run_length(runtime, start, size - done, is_in_unpinned_home, &is_home);
        struct store *store = runtime->space.tier.store;
        if (is_home) {
            store_copy(store, to + done, home_of(runtime, start), length);
        } else if (!(error = ferry_host_acquire(start, length, FERRY_READ))) {
            store_copy(store, to + done, start, length);
            error = ferry_host_release(start, length);
            send_home(runtime, start, length);
        }
    }
    return error;
}

size_t ferry_private_feedable_run(const char *start, size_t size, const char **home)
{
    struct runtime *runtime = api_running();
    *home = NULL;
    if (!runtime || !(runtime->backend->features & FEATURE_STREAM_MEMORY_OPS))
        return size;
    bool is_home;
    size = run_length(runtime, start, size, is_in_unpinned_home, &is_home);
    if (is_home && store_start_feeding(runtime->space.tier.store) == 0)
        *home = home_of(runtime, start);
    return size;
}

void ferry_private_feed(struct feed *feed)
{
    store_feed(api_running()->space.tier.store, feed);
}

size_t ferry_private_room_for_shelved(void)
{
    const struct runtime *runtime = api_running();
    const size_t limit = runtime ? runtime->backend->pin_limit : 0;
    /* The pool leaves a quarter of a low limit, and pageable copies need some of that. */
    return limit ? MIN(limit / 7, SHELVED_BUFFERS_BYTES) : SHELVED_BUFFERS_BYTES;
}

/* A kernel's fault would otherwise come with no word of its cause. */
static void warn_once(size_t allocation_size)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_warned))
        notice("an allocation of %s does not fit in the budget and pinned memory. Of the arrays "
               "that are copied into it, a kernel gets those that its arguments point into; any "
               "other may give it an illegal address (--trust-arguments)",
               size_format(allocation_size).text);
}

void ferry_private_note_load(const void *start, size_t size)
{
    struct runtime *runtime = api_running();
    struct range range;
    /* Even before a limit on pinning is met. */
    if (!runtime || !runtime->settings.trust_arguments || size < runtime->settings.block_size ||
        api_find_range(__func__, start, size, &range))
        return;
    runtime_lock(runtime);
    shelf_note_load(pager_shelf(runtime->pager), range.offset, range.offset + size);
    const size_t room = pager_plain_room(runtime->pager) * runtime->settings.block_size;
    runtime_unlock(runtime);
    if (runtime_may_shelve(runtime) && range.allocation.size > room)
        warn_once(range.allocation.size);
}
