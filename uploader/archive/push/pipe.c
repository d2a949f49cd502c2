#include "archive/push/pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "engine/limit.h"

#define PIPE_SIZE MIB

/* How long a failure elsewhere can go unnoticed while the input is silent. */
#define PATIENCE_MS 100

/* Between SIGTERM and SIGKILL. */
#define GRACE (5 * SECOND)

int pack_descriptor(struct task *task, struct packer *packer, int fd, const char *name,
                    struct failure *why)
{
    fcntl(fd, F_SETPIPE_SZ, (int)PIPE_SIZE); /* only for speed, and only pipes take it */
    while (!task_has_failed(task)) {
        struct pollfd input = {.fd = fd, .events = POLLIN};
        int ready = poll(&input, 1, PATIENCE_MS);
        if (ready == 0)
            continue;
        uint64_t allowed = engine_await_turn(task->engine, PATIENCE_MS * MILLISECOND);
        if (!allowed)
            continue;
        size_t room;
        uint8_t *end = packer_room(packer, &room);
        ssize_t size = ready < 0 ? -1 : read(fd, end, min_u64(room, allowed));
        if (size == 0)
            break;
        if (size < 0 && errno != EINTR && errno != EAGAIN)
            return failure_set(why, -errno, "cannot read %s: %m", name);
        if (size > 0) {
            engine_charge(task->engine, size);
            packer_add_filled(packer, size);
        }
    }
    return task_check(task, why);
}

/* The command gets the signals that this program blocks or ignores for its own ends. */
static int spawn(char *const *command, int output, pid_t *pid)
{
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    posix_spawnattr_setsigdefault(&attributes, &signals);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawnp(pid, command[0], &actions, &attributes, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -error;
}

/* Returns the wait status, or -errno. */
static int await_command(struct task *task, pid_t pid)
{
    int64_t told_to_end = 0;
    for (int64_t pause = MILLISECOND;;
         pause = (int64_t)min_u64(2 * pause, PATIENCE_MS * MILLISECOND)) {
        int status;
        pid_t ended = waitpid(pid, &status, WNOHANG);
        if (ended != 0)
            return ended < 0 ? -errno : status;
        if (task_has_failed(task) && !told_to_end) {
            kill(pid, SIGTERM);
            told_to_end = clock_now();
        } else if (told_to_end && clock_now() - told_to_end > GRACE) {
            kill(pid, SIGKILL);
        }
        clock_sleep(pause);
    }
}

static int judge_status(const char *program, int status, const struct exit_codes *codes,
                        struct failure *why)
{
    if (status < 0)
        return failure_set(why, status, "cannot wait for %s: %s", program, strerror(-status));
    if (WIFSIGNALED(status))
        return failure_set(why, -ECHILD, "%s was ended by signal %d (%s)", program,
                           WTERMSIG(status), strsignal(WTERMSIG(status)));
    if (!codes->accepted[WEXITSTATUS(status)])
        return failure_set(why, -ECHILD,
                           "%s exited with code %d, so its output is not kept; if that code means "
                           "success, list it in --ok-exit",
                           program, WEXITSTATUS(status));
    return 0;
}

int pack_command(struct task *task, struct packer *packer, char *const *command,
                 const struct exit_codes *codes, struct failure *why)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return failure_set(why, -errno, "cannot make a pipe: %m");
    pid_t pid = 0;
    int error = spawn(command, ends[1], &pid);
    close_fd(&ends[1]);
    if (error) {
        close_fd(&ends[0]);
        return failure_set(why, error, "cannot run %s: %s", command[0], strerror(-error));
    }
    task_fail(task, pack_descriptor(task, packer, ends[0], command[0], why), why);
    close_fd(&ends[0]);
    int status = await_command(task, pid);
    error = task_check(task, why);
    return error ? error : judge_status(command[0], status, codes, why);
}
