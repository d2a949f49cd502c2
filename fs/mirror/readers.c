#include "mirror/readers.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/arith.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/sysfile.h"
#include "base/text.h"
#include "base/units.h"

/* From here on a direct read's one copy is cheaper than a window's two. */
#define LARGE_READ (64 * KIB)

enum {
    SLOTS = 1024,
    TAR_BLOCK = 512,
};

/* Each is indexed by thread id, and a clash only costs a second look. */
struct readers {
    _Atomic uint64_t verdicts[SLOTS]; /* thread, second of the look, and verdict */
    _Atomic pid_t refused[SLOTS];
};

struct readers *readers_create(void)
{
    return calloc(1, sizeof(struct readers));
}

void readers_destroy(struct readers *readers)
{
    free(readers);
}

static const char *next_word(const char *word)
{
    return word + strlen(word) + 1;
}

/* The first of `word` and the words after it that is a size, in `unit`. */
static uint64_t first_size(const char *word, const char *end, uint64_t unit)
{
    for (uint64_t size; word < end; word = next_word(word)) {
        if (parse_size(word + (*word == '='), &size) == 0)
            return min_u64(size, GIB) * unit;
    }
    return 0;
}

/* 0 if the command line does not set it. */
static uint64_t tar_record_size(const char *first, const char *end)
{
    for (const char *word = first; word < end; word = next_word(word)) {
        bool letters = (word[0] == '-' || word == first) && !text_starts_with(word, "--");
        if (text_starts_with(word, "--blocking-factor"))
            return first_size(word + strlen("--blocking-factor"), end, TAR_BLOCK);
        if (text_starts_with(word, "--record-size"))
            return first_size(word + strlen("--record-size"), end, 1);
        if (letters && strchr(word, 'b'))
            return first_size(strchr(word, 'b') + 1, end, TAR_BLOCK);
    }
    return 0;
}

static uint64_t dd_block_size(const char *first, const char *end)
{
    for (const char *word = first; word < end; word = next_word(word)) {
        if (text_starts_with(word, "bs=") || text_starts_with(word, "ibs="))
            return first_size(strchr(word, '='), next_word(word), 1);
    }
    return 0;
}

/* In a window, a bad sector takes the rest of its page with it. */
static bool dd_may_want_single_sectors(const char *first, const char *end)
{
    for (const char *word = first; word < end; word = next_word(word)) {
        if (text_starts_with(word, "skip=") || text_starts_with(word, "iseek=") ||
            (text_starts_with(word, "conv=") && strstr(word, "noerror")))
            return true;
    }
    return false;
}

bool command_suits_window(const char *words, size_t length)
{
    static const char *const one_pass[] = {
        "b2sum",  "bzip2",   "cksum",     "cpio",      "gzip", "hashdeep",
        "md5sum", "sha1sum", "sha256sum", "sha512sum", "xz",
    };
    if (length == 0 || words[length - 1] != '\0')
        return false;
    const char *program = basename(words);
    if (text_equal(program, "tar") || text_equal(program, "gtar"))
        return tar_record_size(next_word(words), words + length) < LARGE_READ;
    if (text_equal(program, "dd"))
        return dd_block_size(next_word(words), words + length) < LARGE_READ &&
               !dd_may_want_single_sectors(next_word(words), words + length);
    for (size_t i = 0; i < COUNT_OF(one_pass); i++) {
        if (text_equal(program, one_pass[i]))
            return true;
    }
    return false;
}

static bool look_at(pid_t thread)
{
    char words[4096];
    snprintf(words, sizeof(words), "/proc/%d/cmdline", thread);
    AUTO_CLOSE int fd = open(words, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, words, sizeof(words));
    if (length <= 0)
        return false;
    words[length - 1] = '\0';
    return command_suits_window(words, length);
}

bool reader_suits_window(struct readers *readers, pid_t thread)
{
    _Atomic uint64_t *slot = &readers->verdicts[thread % SLOTS];
    uint64_t key = (uint64_t)thread << 32 | (uint32_t)(clock_now() / SECOND) << 1;
    uint64_t verdict = atomic_load(slot);
    if ((verdict & ~UINT64_C(1)) != key) {
        verdict = key | look_at(thread);
        atomic_store(slot, verdict);
    }
    return verdict & 1;
}

bool reader_try_refuse(struct readers *readers, pid_t thread)
{
    pid_t nobody = 0;
    return thread &&
           atomic_compare_exchange_strong(&readers->refused[thread % SLOTS], &nobody, thread);
}

void reader_admit(struct readers *readers, pid_t thread)
{
    _Atomic pid_t *slot = &readers->refused[thread % SLOTS];
    if (atomic_load(slot))
        atomic_store(slot, 0);
}

struct process reader_process(pid_t thread)
{
    static const char label[] = "\nTgid:";
    char status[512];
    sysfile_text(status, sizeof(status), "/proc/%d/status", thread);
    const char *found = strstr(status, label);
    struct process process = {found ? (pid_t)strtol(found + strlen(label), NULL, 10) : thread};
    sysfile_text(process.name, sizeof(process.name), "/proc/%d/comm", process.id);
    return process;
}

bool reader_is_single_threaded(pid_t thread)
{
    char status[4096];
    sysfile_text(status, sizeof(status), "/proc/%d/status", thread);
    return strstr(status, "\nThreads:\t1\n");
}

static uint64_t signals_after(const char *status, const char *label)
{
    const char *found = strstr(status, label);
    return found ? strtoull(found + strlen(label), NULL, 16) : UINT64_MAX;
}

bool reader_is_told_to_end(pid_t thread)
{
    /* The kernel turns most fatal signals into SIGKILL, but not those that dump core. */
    static const int endings[] = {SIGKILL, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGABRT, SIGXCPU};
    char status[4096];
    sysfile_text(status, sizeof(status), "/proc/%d/status", thread);
    uint64_t pending = signals_after(status, "\nSigPnd:") | signals_after(status, "\nShdPnd:");
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (pending >> (endings[i] - 1) & 1)
            return true;
    }
    return false;
}
