#include "replay/replay.h"

#include "replay/belady.h"

struct player {
    struct simulator sim;
    void *belady; /* its state, if it is the policy */
};

static void play(void *context, const struct replay_step *step)
{
    struct player *player = context;
    struct simulator *sim = &player->sim;
    if (player->belady)
        belady_step(player->belady, step);
    sim->now = step->time;
    switch (step->kind) {
    case STEP_ALLOCATE:
        (step->resizes ? simulator_extend : simulator_allocate)(sim, step->block, step->end);
        break;
    case STEP_FREE:
        (step->resizes ? simulator_free_from : simulator_free)(sim, step->block);
        break;
    case STEP_LAUNCH:
        if (!step->info || !step->info->plain) {
            sim->launch_heard = sim->running ? sim->launch_heard : step->launch;
            sim->launch = step->launch - 1;
        }
        simulator_launch(sim, step->info);
        break;
    case STEP_IDLE:
        simulator_idle(sim);
        break;
    case STEP_ACCESS:
        sim->launch_heard = step->launch;
        simulator_batch(sim, &(struct simulated_access){step->block, step->usage}, 1);
        break;
    case STEP_WRITTEN:
        simulator_note_written(sim, step->block);
        break;
    case STEP_CPU_FAULT:
        simulator_cpu_access(sim, step->block, step->usage.written);
        break;
    case STEP_CPU_TAKE:
        simulator_cpu_take(sim, step->block);
        break;
    }
}

int replay_run(struct source *source, uint32_t frames, const struct policy_choice *evict,
               const struct policy_choice *prefetch, struct simulator_counts *counts)
{
    const struct simulator_config config = {
        .blocks = source->blocks,
        .frames = frames,
        .block_size = source->block_size,
        .policies = {[FERRY_POLICY_EVICT] = *evict, [FERRY_POLICY_PREFETCH] = *prefetch},
    };
    struct player player = {.belady = NULL};
    int error = simulator_init(&player.sim, &config);
    if (!error && evict->policy == &belady_policy)
        error = belady_foresee(player.belady = player.sim.states[FERRY_POLICY_EVICT], source);
    if (!error)
        error = source_walk(source, evict->policy->name, (struct visitor){play, &player});
    *counts = player.sim.counts;
    simulator_destroy(&player.sim);
    return error;
}
