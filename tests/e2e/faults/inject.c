/* Preloaded into a program by support/injection.py. It fails allocations itself, and hands the
 * program's system calls to the test, which decides on each. Forked children share the counts. */
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CHANNEL_FD = 500, /* out of the way of the program's own descriptors */
    FRAMES = 24,
    STACKS_MAX = 16384,
};

/* The file that $INJECT_PLAN names. Each array has the program's figure, then libcrypto's. */
struct plan {
    uint64_t first_failing[2];
    uint64_t last_failing[2];
    _Atomic uint64_t made[2];
    _Atomic uint64_t crashes;
    uint64_t notes_stacks;
    uint32_t first_call, last_call;
    uint64_t stacks[STACKS_MAX]; /* a hash for each of the program's allocations */
};

static struct plan *plan;
static const char *trace_path;
static uintptr_t crypto_start, crypto_end;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static void write_trace(void)
{
    void *frames[FRAMES];
    int fd = open(trace_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    backtrace_symbols_fd(frames, backtrace(frames, FRAMES), fd);
    close(fd);
}

static uint64_t hash_stack(void)
{
    void *frames[FRAMES];
    uint64_t hash = 0;
    for (int left = backtrace(frames, FRAMES); left > 0; left--)
        hash = hash * 1000003 + (uintptr_t)frames[left - 1];
    return hash;
}

static bool must_fail(const void *caller)
{
    if (!plan)
        return false;
    int kind = (uintptr_t)caller >= crypto_start && (uintptr_t)caller < crypto_end;
    uint64_t number = ++plan->made[kind];
    if (plan->notes_stacks && kind == 0 && number <= STACKS_MAX)
        plan->stacks[number - 1] = hash_stack();
    if (number < plan->first_failing[kind] || number > plan->last_failing[kind])
        return false;
    if (number == plan->first_failing[kind])
        write_trace();
    errno = ENOMEM;
    return true;
}

#define UNLESS_FAILING(call) (must_fail(__builtin_return_address(0)) ? NULL : (call))

void *malloc(size_t size)
{
    return UNLESS_FAILING(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return UNLESS_FAILING(__libc_calloc(count, size));
}

void *realloc(void *old, size_t size)
{
    return UNLESS_FAILING(__libc_realloc(old, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return UNLESS_FAILING(__libc_memalign(alignment, size));
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
    void *made = UNLESS_FAILING(__libc_memalign(alignment, size));
    if (made)
        *memory = made;
    return made ? 0 : ENOMEM;
}

/* Nobody waits for a daemon, so its crash would go unseen. */
static void note_crash(int number)
{
    plan->crashes++;
    write_trace();
    raise(number);
}

static void watch_for_crashes(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, 0};
    struct sigaction action = {.sa_handler = note_crash, .sa_flags = SA_RESETHAND};
    for (const int *number = signals; *number; number++)
        sigaction(*number, &action, NULL);
}

static int find_crypto(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size, (void)context;
    for (int at = 0; strstr(library->dlpi_name, "/libcrypto.") && at < library->dlpi_phnum; at++) {
        if (library->dlpi_phdr[at].p_flags & PF_X) {
            crypto_start = library->dlpi_addr + library->dlpi_phdr[at].p_vaddr;
            crypto_end = crypto_start + library->dlpi_phdr[at].p_memsz;
        }
    }
    return 0;
}

/* Those with numbers from `first` to `last`. */
static void hand_over_system_calls(int channel, uint32_t first, uint32_t last)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, first, 0, 5),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, last, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 3, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CHANNEL_FD, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(steps) / sizeof(*steps), steps};
    if (dup2(channel, CHANNEL_FD) < 0 || close(channel) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        abort();
    int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    union {
        struct cmsghdr head;
        char room[CMSG_SPACE(sizeof(listener))];
    } rights = {.head = {.cmsg_len = CMSG_LEN(sizeof(listener)),
                         .cmsg_level = SOL_SOCKET,
                         .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.head), &listener, sizeof(listener));
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof(rights)};
    if (sendmsg(CHANNEL_FD, &message, 0) != 1)
        abort();
    close(CHANNEL_FD);
    close(listener);
}

__attribute__((constructor)) static void start(void)
{
    const char *plan_path = getenv("INJECT_PLAN");
    const char *channel = getenv("INJECT_CHANNEL");
    trace_path = getenv("INJECT_TRACE");
    int fd = plan_path ? open(plan_path, O_RDWR | O_CLOEXEC) : -1;
    struct plan *shared = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
    unsetenv("LD_PRELOAD");
    backtrace((void *[1]){0}, 1); /* the first call loads a library, which allocates */
    dl_iterate_phdr(find_crypto, NULL);
    watch_for_crashes();
    plan = shared;
    if (channel)
        hand_over_system_calls((int)strtol(channel, NULL, 10), plan->first_call, plan->last_call);
}
