#include "control/priority.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/sysfile.h"

#define NICE_STEP 1.25 /* each nice value has this much more CPU than the next */
#define HALF_A_STEP 1.118
#define SCOPE_WITHIN SECOND

enum {
    WEIGHT_DEFAULT = 25,
    WEIGHT_NORMAL = 100,
    NICE_MAX = 19,
};

/* From linux/ioprio.h, which older systems lack. */
enum {
    IOPRIO_OF_THREAD = 1,
    IOPRIO_LOWEST_BEST_EFFORT = 2 << 13 | 7,
    IOPRIO_IDLE = 3 << 13,
};

int nice_for_weight(uint64_t weight)
{
    int nice = 0;
    for (double share = WEIGHT_NORMAL; nice < NICE_MAX && share > (double)weight * HALF_A_STEP;) {
        share /= NICE_STEP;
        nice++;
    }
    return nice;
}

static void lower_io(enum io_priority priority)
{
    long wanted = priority == IO_PRIORITY_IDLE ? IOPRIO_IDLE : IOPRIO_LOWEST_BEST_EFFORT;
    if (priority != IO_PRIORITY_NORMAL && syscall(SYS_ioprio_get, IOPRIO_OF_THREAD, 0) < wanted &&
        syscall(SYS_ioprio_set, IOPRIO_OF_THREAD, 0, wanted))
        message_warning("cannot lower the I/O priority: %m; -o io_priority=normal does not try");
}

/* A user's scope has no weight against system services. And a service stays in its unit, whose
 * limits and supervision it would otherwise escape. */
static bool may_have_scope(void)
{
    return geteuid() == 0 && access("/run/systemd/system", F_OK) == 0 && !getenv("INVOCATION_ID");
}

static bool ask_for_scope(char *unit, uint64_t weight)
{
    char pid[16];
    char weight_text[24];
    snprintf(pid, sizeof(pid), "%d", getpid());
    snprintf(weight_text, sizeof(weight_text), "%" PRIu64, weight);
    // clang-format off
    char *words[] = {
        "busctl", "call", "--quiet", "--timeout=2", "org.freedesktop.systemd1",
        "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit",
        "ssa(sv)a(sa(sv))", unit, "fail", "3",
        "PIDs", "au", "1", pid,
        "CPUWeight", "t", weight_text,
        "CollectMode", "s", "inactive-or-failed",
        "0", NULL,
    };
    // clang-format on
    posix_spawn_file_actions_t silence;
    posix_spawn_file_actions_init(&silence);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&silence, fd, "/dev/null", O_RDWR, 0);
    pid_t child;
    int status = 0;
    int error = posix_spawnp(&child, words[0], &silence, NULL, words, environ);
    posix_spawn_file_actions_destroy(&silence);
    return !error && waitpid(child, &status, 0) == child && status == 0;
}

/* systemd moves the process after it has answered, and children must not start before that. */
static bool enter_scope(uint64_t weight)
{
    char unit[64];
    char groups[4096];
    snprintf(unit, sizeof(unit), "quietfs-%d.scope", getpid());
    if (!ask_for_scope(unit, weight))
        return false;
    for (int64_t deadline = clock_now() + SCOPE_WITHIN; clock_now() < deadline;) {
        sysfile_text(groups, sizeof(groups), "/proc/self/cgroup");
        if (strstr(groups, unit))
            return true;
        clock_sleep(2 * MILLISECOND);
    }
    return false;
}

static void lower_cpu(uint64_t weight)
{
    if (weight == WEIGHT_NORMAL || (may_have_scope() && enter_scope(weight)))
        return;
    int nice = nice_for_weight(weight);
    if (getpriority(PRIO_PROCESS, 0) < nice && setpriority(PRIO_PROCESS, 0, nice))
        message_warning("cannot lower the CPU priority: %m; -o cpu_weight=100 does not try");
}

void priority_lower(const struct process_settings *settings)
{
    lower_io(settings->io_priority);
    lower_cpu(settings->cpu_weight ? settings->cpu_weight : WEIGHT_DEFAULT);
}

void priority_lower_session(void)
{
    int nice = getpriority(PRIO_PROCESS, 0);
    AUTO_CLOSE int group = nice > 0 ? open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC) : -1;
    if (group >= 0)
        dprintf(group, "%d", nice);
}
