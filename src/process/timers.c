/* glibc runs a SIGEV_THREAD timer's callback with every signal blocked, by no call that we see. */
#include "base/util.h"
#include "process/libc.h"
#include "process/masks.h"

#include <time.h>

typedef void callback_function(union sigval value);

/* One for each function, since a record for each timer could never safely be freed. */
#define NUMBERS(X)                                                                                 \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE_ENTRY(number)                                                                       \
    static callback_function *_Atomic callback_##number;                                           \
    static void enter_##number(union sigval value)                                                 \
    {                                                                                              \
        mask_translate_current();                                                                  \
        callback_##number(value);                                                                  \
    }
#define DESCRIBE_ENTRY(number) {&callback_##number, enter_##number},

NUMBERS(DEFINE_ENTRY)

static callback_function *wrap_callback(callback_function *callback)
{
    static const struct {
        callback_function *_Atomic *callback;
        callback_function *enter;
    } entries[] = {NUMBERS(DESCRIBE_ENTRY)};
    for (size_t index = 0; index < LENGTH(entries); index++) {
        callback_function *found = NULL;
        if (atomic_compare_exchange_strong(entries[index].callback, &found, callback) ||
            found == callback)
            return entries[index].enter;
    }
    return callback;
}

EXPORT int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer)
{
    if (!event || event->sigev_notify != SIGEV_THREAD || !event->sigev_notify_function)
        return LIBC(timer_create)(clock, event, timer);
    struct sigevent wrapped = *event;
    wrapped.sigev_notify_function = wrap_callback(event->sigev_notify_function);
    return LIBC(timer_create)(clock, &wrapped, timer);
}
