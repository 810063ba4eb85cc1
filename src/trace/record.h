/* The records of a trace. Their layout and numbers are part of the file format. */
#ifndef TRACE_RECORD_H
#define TRACE_RECORD_H

#include <stdint.h>

/* Fields that a kind does not mention are 0. */
enum trace_kind {
    TRACE_SETTING = 1,    /* text: VARIABLE=value */
    TRACE_ALLOCATE = 2,   /* count blocks from block; TRACE_SHARED if small objects share it */
    TRACE_FREE = 3,       /* an allocation's blocks, when the program frees them */
    TRACE_LABEL = 4,      /* text, for the count bytes (0: all) at arena offset value, in block */
    TRACE_HINT = 5,       /* count blocks from block; cause: a trace_hint; value: the location */
    TRACE_LAUNCH = 6,     /* launch; text: its name; count: its stream; value: its identity */
    TRACE_ARGUMENT = 7,   /* the latest launch names the allocation at block */
    TRACE_LAUNCH_END = 8, /* launch; with TRACE_PLAIN, every plain launch so far */
    TRACE_BATCH = 9,      /* count misses were read together; they follow, sorted */
    TRACE_MISS = 10,      /* block, launch; value: its usage */
    TRACE_HIT = 11,       /* the same */
    TRACE_CPU_FAULT = 12, /* block; value: the offset in the arena */
    TRACE_PREDICT = 13,   /* block, answering the last count prompts; cause: ferry_policy_kind */
    TRACE_REMOTE = 14,    /* kernels were told to use block over the link */
    TRACE_EVICT = 15,     /* block is a victim; value: the block in need of a frame, or none */
    TRACE_UPLOAD = 16,    /* block starts for the device; cause: a ferry_cause; value: its frame */
    TRACE_UPLOADED = 17,  /* block has arrived */
    TRACE_DOWNLOAD = 18,  /* block starts to be copied back; cause: a ferry_cause */
    TRACE_DOWNLOADED = 19,
    TRACE_RECALLED = 20, /* kernels have let go of block's frame; cause: a ferry_cause */
    TRACE_RELEASE = 21,  /* block has lost its frame; cause: a ferry_cause */
    TRACE_STORED = 22,   /* block left host memory; value: the bytes written to a file */
    TRACE_LOADED = 23,   /* block came back; value: the bytes read from a file */
    TRACE_RECALL = 24,   /* kernels are asked to let go of block; cause; value: its usage so far */
    TRACE_PROMPT = 25,   /* what a policy was told when it asked for blocks; cause: trace_prompt */
    TRACE_TIME = 26, /* text: a plain launch's name; value: its time; count: KiB over the link */
};

enum trace_flags {
    TRACE_WRITE = 1,     /* a miss or CPU fault */
    TRACE_FIRST_USE = 2, /* a hit */
    TRACE_COPY = 4,      /* an upload that moves bytes */
    TRACE_UNUSED = 8,    /* a recall of a block that no kernel was heard to use */
    TRACE_PLAIN = 16,    /* a launch, numbered apart from the checked ones */
    TRACE_SHARED = 32,
    TRACE_MAPPED = 64,  /* an allocation that is a mapped file */
    TRACE_RESIZE = 128, /* the blocks join or leave the end of the allocation before them */
};

/* Besides these, a hint may be any ferry_advice. */
enum trace_hint {
    TRACE_HINT_PREFETCH = 64,
    TRACE_HINT_DISCARD = 65,
    TRACE_HINT_ATTACH = 66, /* value: the ferry_attachment */
};

enum trace_prompt {
    TRACE_PROMPT_MISS = 1,       /* block; there is one record for each miss of a batch */
    TRACE_PROMPT_HIT = 2,        /* block, launch */
    TRACE_PROMPT_CPU_FAULT = 3,  /* block */
    TRACE_PROMPT_ALLOCATION = 4, /* it starts at block */
    TRACE_PROMPT_REQUEST = 5,    /* the program prefetched block, which had a frame already */
    TRACE_PROMPT_LAUNCH = 6,     /* launch was submitted */
    TRACE_PROMPT_PREPARE = 7,    /* one is about to be; value: its identity; maybe TRACE_PLAIN */
};

/* A usage has the touched sectors in its low half. It is 0 unless accesses are counted. */
#define TRACE_USAGE_ACCESSES_SHIFT 32

struct trace_record {
    uint64_t time; /* in nanoseconds */
    uint8_t kind;
    uint8_t cause;
    uint16_t flags;
    uint32_t block;
    uint32_t count;
    uint32_t launch;
    uint64_t value;
};

#endif
