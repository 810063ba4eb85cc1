/*
 * A process whose main calls pthread_exit ends with its last thread, and Ferry's must not count.
 * Nothing is done about that until the thread that loaded Ferry, which is usually main, has ended.
 */
#ifndef HOST_LAST_THREAD_H
#define HOST_LAST_THREAD_H

/* On the thread that loads Ferry, and in the child of a fork. */
void last_thread_init(void);
/* Ferry has started threads. */
void last_thread_enable(void);

#endif
