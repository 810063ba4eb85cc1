/* The default plain policy's rules for kernels that read their data many times. */
#ifndef POLICIES_PLAIN_STAGES_H
#define POLICIES_PLAIN_STAGES_H

#include <ferry/policy.h>

struct stages;

/* A trade must save `payoff` times its cost, and 0 means never. NULL if memory is short. */
struct stages *stages_create(const ferry_pager *pager, double payoff);
void stages_destroy(struct stages *stages);

/* Each of these is for the policy's function of the same name. */
void stages_observe(struct stages *stages, const ferry_event *event);
bool stages_wants_time(struct stages *stages, const ferry_launch_info *launch);
void stages_place_plain(struct stages *stages, const ferry_launch_info *launch);
void stages_note_time(struct stages *stages, const ferry_launch_time *time);
void stages_place_operands(struct stages *stages, const ferry_operand *operands, size_t count);

/* Whether the block gave its frame to a trade, so that no other rule should take one for it. */
bool stages_has_displaced(const struct stages *stages, ferry_block block);

#endif
