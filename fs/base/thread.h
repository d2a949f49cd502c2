/* Threads, and waiting by the monotonic clock. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts a joinable thread with signals blocked, so that they reach the main thread.
 * `name` has at most 15 characters. Returns 0 or -errno. */
int thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument);

/* Makes a condition variable for condition_wait_until. */
void condition_init(pthread_cond_t *condition);

/* `deadline` is a clock_now() time. Returns false once it has passed. */
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline);
