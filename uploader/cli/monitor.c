#include "cli/monitor.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/exit.h"
#include "base/thread.h"
#include "base/units.h"

#define REDRAW_INTERVAL (200 * MILLISECOND)
#define WAKE_SIGNAL SIGURG /* ignored by default, so a stray one does no harm */
#define ERASE_LINE "\033[K"

/* `timeout` and others signal both the process and its group. That is one request, not two. */
#define REPEAT_INTERVAL SECOND

enum {
    BAR_WIDTH = 20,
    USUAL_COLUMNS = 80,
};

static void format_progress(char *line, size_t size, uint64_t done, uint64_t total, int64_t elapsed)
{
    double rate = (double)done * (double)SECOND / (double)max_u64(elapsed, 1);
    if (total == 0 || done == 0) {
        snprintf(line, size, "%s  %s/s", format_size(done).text, format_size((uint64_t)rate).text);
        return;
    }
    total = max_u64(total, done);
    double share = (double)done / (double)total;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    unsigned long left = (unsigned long)((double)(total - done) / rate);
    snprintf(line, size, "[%-*s] %3d%%  %s of %s  %s/s  %lu:%02lu:%02lu left", BAR_WIDTH, bar,
             (int)(share * 100), format_size(done).text, format_size(total).text,
             format_size((uint64_t)rate).text, left / 3600, left / 60 % 60, left % 60);
}

/* The cursor stays at the start of the line, so that a warning takes the bar's place. */
static void draw(const struct monitor *monitor, int64_t elapsed)
{
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    char line[160];
    format_progress(line, sizeof(line), monitor->task->done, monitor->task->total, elapsed);
    fprintf(stderr, "%.*s" ERASE_LINE "\r", (window.ws_col ? window.ws_col : USUAL_COLUMNS) - 1,
            line);
}

static void *watch(void *argument)
{
    struct monitor *monitor = argument;
    const struct timespec interval = clock_split(REDRAW_INTERVAL);
    int64_t started = clock_now();
    int64_t interrupted = 0;
    while (!monitor->stopping) {
        int number = sigtimedwait(&monitor->signals, NULL, monitor->draws ? &interval : NULL);
        if (number < 0 && monitor->draws)
            draw(monitor, clock_now() - started);
        if (number < 0 || number == WAKE_SIGNAL)
            continue;
        if (interrupted && clock_now() - interrupted > REPEAT_INTERVAL)
            _exit(EXIT_FAILED);
        struct failure why;
        task_fail(monitor->task,
                  failure_set(&why, -EINTR, "interrupted by SIG%s", sigabbrev_np(number)), &why);
        interrupted = interrupted ? interrupted : clock_now();
    }
    if (monitor->draws)
        fputs(ERASE_LINE, stderr);
    return NULL;
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

int monitor_start(struct monitor *monitor, struct task *task, bool catches, bool draws,
                  struct failure *why)
{
    *monitor = (struct monitor){.task = task, .draws = draws};
    sigemptyset(&monitor->signals);
    sigaddset(&monitor->signals, WAKE_SIGNAL);
    if (catches) {
        sigaddset(&monitor->signals, SIGINT);
        sigaddset(&monitor->signals, SIGTERM);
        if (!is_ignored(SIGHUP)) /* nohup */
            sigaddset(&monitor->signals, SIGHUP);
    }
    pthread_sigmask(SIG_BLOCK, &monitor->signals, NULL);
    int error = thread_start(&monitor->thread, "monitor", watch, monitor);
    monitor->running = !error;
    return error ? failure_set(why, error, "cannot start a thread: %s", strerror(-error)) : 0;
}

void monitor_stop(struct monitor *monitor)
{
    if (!monitor->running)
        return;
    monitor->stopping = true;
    pthread_kill(monitor->thread, WAKE_SIGNAL);
    pthread_join(monitor->thread, NULL);
    monitor->running = false;
}
