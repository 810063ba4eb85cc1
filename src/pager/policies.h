/* The pager's calls of its policies. policy_view.c has their calls of the pager. */
#ifndef PAGER_POLICIES_H
#define PAGER_POLICIES_H

#include "pager/internal.h"

/* Makes an instance of each policy that cannot go on with a new number of frames. All or none. */
int policies_create(struct pager *pager, uint32_t frames, struct policy *created[POLICY_KINDS]);
/* After the change: puts those in place, and tells them what is allocated and resident. */
void policies_replace(struct pager *pager, uint32_t count, struct policy *created[POLICY_KINDS]);
void policies_destroy(struct policy *policies[POLICY_KINDS]);
ferry_pager policy_view(const struct pager *pager, uint32_t frames);

/* Fills in the time, and the launch if it is 0. */
void policies_notify(struct pager *pager, ferry_event *event);
/* Tells the policies that a block gained or lost its frame, if they do not know already. */
void policies_set_admitted(struct pager *pager, ferry_block id, bool admitted, ferry_cause cause);
/* Unchecked. */
ferry_block policies_choose_victim(struct pager *pager);
bool policies_will_keep(struct pager *pager, ferry_block id);
void policies_predict(struct pager *pager, const ferry_block *misses, size_t count);
ferry_placement policies_placement(struct pager *pager, const ferry_event *miss);
/* Whether placement lets a block be fetched ahead of running kernels. */
bool policies_welcome(struct pager *pager, ferry_block id);
/* Whether it would at best let the block come to stay. Unlike the above, it promises no frame. */
bool policies_discourage(struct pager *pager, ferry_block id);

#endif
