#include "trace/nvtx.h"

#include "base/os.h"
#include "trace/names.h"

#include <nvtx3/nvToolsExt.h>

#include <string.h>

/* With more launches than this in flight, the range of the oldest ends early. */
#define LAUNCH_RANGES 4096

/* The ranges that are open, or 0. A block has one copy under way at most. */
struct nvtx {
    size_t size;
    nvtxDomainHandle_t domain;
    nvtxRangeId_t plain;
    nvtxRangeId_t launches[LAUNCH_RANGES];
    nvtxRangeId_t copies[];
};

enum category {
    CATEGORY_LAUNCH = 1,
    CATEGORY_UPLOAD,
    CATEGORY_DOWNLOAD,
};

struct nvtx *nvtx_start(uint32_t blocks)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("Ferry");
    const size_t size = sizeof(struct nvtx) + blocks * sizeof(nvtxRangeId_t);
    struct nvtx *nvtx = domain ? os_reserve(size) : NULL;
    if (!nvtx)
        return NULL;
    nvtx->size = size;
    nvtx->domain = domain;
    nvtxDomainNameCategoryA(domain, CATEGORY_LAUNCH, "Launches");
    nvtxDomainNameCategoryA(domain, CATEGORY_UPLOAD, "Uploads");
    nvtxDomainNameCategoryA(domain, CATEGORY_DOWNLOAD, "Downloads");
    return nvtx;
}

void nvtx_stop(struct nvtx *nvtx)
{
    if (nvtx)
        os_unreserve(nvtx, nvtx->size);
}

static void end(const struct nvtx *nvtx, nvtxRangeId_t *range)
{
    if (*range)
        nvtxDomainRangeEnd(nvtx->domain, *range);
    *range = 0;
}

static void begin(const struct nvtx *nvtx, nvtxRangeId_t *range, enum category category,
                  const char *name, uint32_t number)
{
    const nvtxEventAttributes_t attributes = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .category = category,
        .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
        .payload.ullValue = number,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = name,
    };
    /* A copy that failed has no record of its end. */
    end(nvtx, range);
    *range = nvtxDomainRangeStartEx(nvtx->domain, &attributes);
}

static void begin_copy(struct nvtx *nvtx, enum category category, const struct trace_record *record)
{
    char name[64];
    stpcpy(stpcpy(name, category == CATEGORY_UPLOAD ? "upload: " : "download: "),
           trace_cause_name(record->cause));
    begin(nvtx, &nvtx->copies[record->block], category, name, record->block);
}

void nvtx_show(struct nvtx *nvtx, const struct trace_record *record, const char *text)
{
    const bool plain = record->flags & TRACE_PLAIN;
    nvtxRangeId_t *launch = plain ? &nvtx->plain : &nvtx->launches[record->launch % LAUNCH_RANGES];
    switch (record->kind) {
    case TRACE_LAUNCH:
        /* Plain launches end together, so they share a range. */
        if (!plain || !*launch)
            begin(nvtx, launch, CATEGORY_LAUNCH,
                  text    ? text
                  : plain ? "plain launches"
                          : "unnamed",
                  record->launch);
        break;
    case TRACE_LAUNCH_END:
        end(nvtx, launch);
        break;
    case TRACE_UPLOAD:
        if (record->flags & TRACE_COPY)
            begin_copy(nvtx, CATEGORY_UPLOAD, record);
        break;
    case TRACE_DOWNLOAD:
        begin_copy(nvtx, CATEGORY_DOWNLOAD, record);
        break;
    case TRACE_UPLOADED:
    case TRACE_DOWNLOADED:
        end(nvtx, &nvtx->copies[record->block]);
        break;
    default:
        break;
    }
}
