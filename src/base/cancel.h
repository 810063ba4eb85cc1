/* A thread that was cancelled inside Ferry would keep its locks, so cancellation waits. */
#ifndef BASE_CANCEL_H
#define BASE_CANCEL_H

#include <pthread.h>

/* Returns the state that cancel_restore puts back. */
static inline int cancel_disable(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void cancel_restore(const int *state)
{
    pthread_setcancelstate(*state, NULL);
}

/* Until the enclosing block ends. Every way into Ferry that takes a lock starts with it. */
#define DEFER_CANCELLATION                                                                         \
    const int cancel_state __attribute__((cleanup(cancel_restore), unused)) = cancel_disable()

#endif
