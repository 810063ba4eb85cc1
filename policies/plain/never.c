#include "all.h"

const ferry_policy policy_plain_never = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_PLAIN,
    .name = "never",
    .summary = "blocks are used where they are, so only prefetches bring them to the device",
};
