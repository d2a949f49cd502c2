/* A thread that draws a task's progress bar, and turns signals into its failure. */
#pragma once

#include <signal.h>

#include "archive/task.h"

/* All zeros is one that is not running. */
struct monitor {
    struct task *task;
    bool draws;
    sigset_t signals;
    pthread_t thread;
    bool running;
    atomic_bool stopping;
};

/* Call it from the main thread. With `catches`, the first SIGINT, SIGTERM or SIGHUP fails the task
 * and a second ends the process. With `draws`, standard error must be a terminal. */
int monitor_start(struct monitor *monitor, struct task *task, bool catches, bool draws,
                  struct failure *why);

/* Erases the bar. Signals that it caught stay blocked: the work is over by then. */
void monitor_stop(struct monitor *monitor);
