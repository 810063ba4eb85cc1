#include "all.h"

const ferry_policy *const policies_plain[] = {&policy_plain_default, &policy_plain_never, NULL};
