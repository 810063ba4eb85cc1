/* What libferry exports for the interposer alone, which is always of the same build. */
#ifndef API_PRIVATE_H
#define API_PRIVATE_H

#include "runtime/operands.h"

#include <ferry/detail/table.h>
#include <ferry/plain.h>

struct feed;

/* As ferry_plain_begin. `kernel` tells kernels apart, and is 0 for work that is not to be timed. */
FERRY_API int ferry_private_launch_begin(uint64_t kernel, const void *args, size_t args_size,
                                         unsigned flags);

/*
 * As ferry_plain_begin, for a copy or fill. It writes only the bytes at `to`, and reads
 * only those at `from`. Either may be foreign, or NULL.
 */
FERRY_API int ferry_private_copy_begin(const void *to, size_t to_size, const void *from,
                                       size_t from_size);

/*
 * Inside such a bracket: copies from the arena or pinned memory, without a kernel. Fails unless all
 * of the target is on the device, since the driver would then wait for the stream.
 */
FERRY_API int ferry_private_copy_by_engine(char *to, const char *from, size_t size,
                                           void *cuda_stream);

/* As operands_begin, operands_end and operands_release. None of them starts Ferry. */
FERRY_API struct operand_buffer *ferry_private_operands_begin(struct operand operands[OPERANDS],
                                                              uint64_t stream, uint64_t capture);
FERRY_API void ferry_private_operands_end(struct operand_buffer *buffer);
FERRY_API void ferry_private_operands_release(uint64_t capture);

/* One copy from the host has filled the range, which may be foreign. See shelf/shelf.h. */
FERRY_API void ferry_private_note_load(const void *start, size_t size);
/* How many bytes from the start are all shelved, or all not. */
FERRY_API size_t ferry_private_shelved_run(const char *start, size_t size, bool *is_shelved);
/* Copies shelved bytes to ordinary memory, on several threads. */
FERRY_API int ferry_private_read_shelved(char *to, const char *from, size_t size);
/*
 * How many of the shelved bytes from the start the feeder can all read, or all not. *home is where
 * it can, or NULL. They keep their values there until work or the CPU writes them.
 */
FERRY_API size_t ferry_private_feedable_run(const char *start, size_t size, const char **home);
/* As store_feed, for such bytes. One thread at a time may call these two. */
FERRY_API void ferry_private_feed(struct feed *feed);
/* The pinned memory that buffers for shelved bytes may take. */
FERRY_API size_t ferry_private_room_for_shelved(void);

enum trust {
    TRUST_OFF,
    TRUST_ON,
    TRUST_CHECK
};

/* What FERRY_TRUST_ARGUMENTS says. */
FERRY_API enum trust ferry_private_trust(void);
/* No work so far has a higher number in the ledger. */
FERRY_API uint64_t ferry_private_latest_work(void);
/* Whether the work up to that number is known to have ended, and all checked work too. */
FERRY_API bool ferry_private_has_ended(uint64_t work);

/*
 * About how much of a range a plain launch would find on the host. A size of 0 stands for the rest
 * of the allocation, less what library calls have declared as their inputs.
 */
FERRY_API size_t ferry_private_bytes_on_host(const void *start, size_t size);
FERRY_API int ferry_private_is_traced(void);
/* Records the time of a plain launch that has ended. */
FERRY_API void ferry_private_trace_time(const char *name, uint64_t time, size_t link_bytes);

/* Before Ferry starts: gives the arena about so many addresses more, for reservations alone. */
FERRY_API void ferry_private_expect_reservations(size_t size);
/* Addresses without memory, or NULL. Sizes and alignments here are multiples of 2 MiB. */
FERRY_API void *ferry_private_reserve(size_t size, size_t alignment);
FERRY_API int ferry_private_unreserve(void *start, size_t size);
/* Part of a reservation gets memory, or loses it. Neighbouring parts are one allocation. */
FERRY_API int ferry_private_commit(void *start, size_t size);
FERRY_API int ferry_private_decommit(void *start, size_t size);
/* Before the driver maps memory of its own in a reservation, and after it has unmapped that. */
FERRY_API int ferry_private_lend(void *start, size_t size);
FERRY_API int ferry_private_take_back(void *start, size_t size);

/*
 * For an allocation of the program's own that has failed: gives `bytes` back to the driver, and
 * waits a while for that. Returns what Ferry still holds. It does not start Ferry.
 */
FERRY_API size_t ferry_private_make_way(size_t bytes);
/*
 * For a buffer that the driver has refused to pin: changes to the pinned pool, which leaves room.
 * After 0 another try is worthwhile. An error's message starts with `refusal`.
 */
FERRY_API int ferry_private_pin_less(const char *refusal);
/* For the Python package: reads a size as FERRY_BUDGET would. */
FERRY_API int ferry_private_parse_size(const char *text, size_t *size);

struct rewritten_launch {
    void *cuda_stream; /* in the primary context, and not capturing */
    uint64_t stream_id;
    const char *name;
    const void *args; /* not in managed memory */
    size_t args_size;
    bool has_host_function; /* it is a graph that has one */
    bool is_last_resort;    /* a plain launch has been refused */

    /* Filled in at the beginning. */
    ferry_view view;
    ferry_stream *stream;
};

/* Whether this thread is in a bracket, or between ferry_launch_begin and ferry_launch_end. */
FERRY_API int ferry_private_is_in_launch(void);
/* Whether plain launches are missing, or the data exceeds the budget. It does not start Ferry. */
FERRY_API int ferry_private_may_need_twins(void);
/*
 * Waits a while for host functions, which the load of a twin must not wait for. Here and below, a
 * silent -EAGAIN says that one is in the way.
 */
FERRY_API int ferry_private_rewritten_admit(struct rewritten_launch *launch);
/* Around the launch of a rewritten kernel, or of a graph of them. */
FERRY_API int ferry_private_rewritten_begin(struct rewritten_launch *launch);
FERRY_API int ferry_private_rewritten_end(struct rewritten_launch *launch);

/* Before a host function is queued, before it runs, and after that. None starts Ferry. */
FERRY_API int ferry_private_host_function_begin(void **ticket);
FERRY_API void ferry_private_host_function_run(void);
FERRY_API void ferry_private_host_function_end(void *ticket);
FERRY_API bool ferry_private_has_host_function(void);

#endif
