#include "postgres/supplement.h"

#include <fcntl.h>

#include "base/arith.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "postgres/pg_control.h"
#include "postgres/wal.h"
#include "store/directory/uncached.h"

#define CONTROL_DIRECTORY "global"
#define LABEL_DRAFT "backup_label.new"

static int write_failure(const struct supplement *supplement, const char *path, int error,
                         struct failure *why)
{
    return failure_set(why, error, "cannot write %s/%s: %s", supplement->path, path,
                       strerror(-error));
}

static bool lies_within(const char *path, const struct source *source)
{
    AUTO_FREE char *real = realpath(path, NULL);
    return real && path_beneath(real, source_path(source));
}

/* Asked of the parent too, so that nothing is ever made there. */
static int check_is_outside(const struct supplement *supplement, struct failure *why)
{
    AUTO_FREE char *parent = strdup(supplement->path);
    if (!parent)
        return out_of_memory(why);
    for (size_t end = strlen(parent); end > 1 && parent[end - 1] == '/';)
        parent[--end] = '\0';
    char *slash = strrchr(parent, '/');
    if (slash)
        slash[1] = '\0';
    const char *nearest = access(supplement->path, F_OK) == 0 ? supplement->path
                          : slash                             ? parent
                                                              : ".";
    if (!lies_within(nearest, supplement->data) && !lies_within(nearest, supplement->wal))
        return 0;
    return failure_set(why, -EINVAL, "%s is inside the cluster; choose another --output",
                       supplement->path);
}

/* It may hold other things, such as the command's own output. */
static int open_directory(struct supplement *supplement, struct failure *why)
{
    static const char *const names[] = {LABEL_PATH, LABEL_DRAFT, MAP_PATH, WAL_PATH,
                                        CONTROL_DIRECTORY};
    supplement->was_made = mkdir(supplement->path, S_IRWXU) == 0;
    if (supplement->was_made || errno == EEXIST)
        supplement->directory = open(supplement->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (supplement->directory < 0 || faccessat(supplement->directory, ".", W_OK, AT_EACCESS) != 0)
        return failure_set(why, -errno, "cannot write into %s: %m", supplement->path);
    for (size_t at = 0; at < COUNT_OF(names); at++) {
        struct stat status;
        if (fstatat(supplement->directory, names[at], &status, AT_SYMLINK_NOFOLLOW) == 0)
            return failure_set(why, -EEXIST,
                               "%s/%s exists; give each backup an --output of its own",
                               supplement->path, names[at]);
    }
    return 0;
}

int supplement_open(struct supplement *supplement, const struct server *server, const char *data,
                    const char *path, bool strict, struct failure *why)
{
    supplement->path = path;
    int error = source_open(data, strict, &supplement->data, why);
    if (!error)
        error = server_check_directory(server, supplement->data, why);
    if (!error && fstat(source_root(supplement->data), &supplement->owner) != 0)
        error = failure_set(why, -errno, "cannot read %s: %m", data);
    if (!error)
        error = wal_open(supplement->data, strict, &supplement->wal, why);
    if (!error)
        error = check_is_outside(supplement, why);
    return error ? error : open_directory(supplement, why);
}

static int remember(struct supplement *supplement, const char *path)
{
    bytes_add(&supplement->written, path, strlen(path) + 1);
    return supplement->written.failed ? -ENOMEM : 0;
}

/* Goes back through what was made, so a directory comes after what it holds. NULL at the end. */
static const char *take_last(struct slice *written)
{
    if (written->size == 0)
        return NULL;
    const uint8_t *before = memrchr(written->data, '\0', written->size - 1);
    written->size = before ? before + 1 - written->data : 0;
    return (const char *)written->data + written->size;
}

/* Root gives it all to the server's user, so that a copy that keeps owners can start. Some file
 * systems refuse, and the bytes are right all the same. */
static void hand_over(const struct supplement *supplement)
{
    const struct stat *owner = &supplement->owner;
    struct slice rest = bytes_slice(&supplement->written);
    for (const char *path; (path = take_last(&rest));)
        (void)!fchownat(supplement->directory, path, owner->st_uid, owner->st_gid,
                        AT_SYMLINK_NOFOLLOW);
    if (supplement->was_made)
        (void)!fchown(supplement->directory, owner->st_uid, owner->st_gid);
}

static int add_file(void *context, const char *path, uint64_t size, struct feed feed,
                    struct failure *why)
{
    struct supplement *supplement = context;
    struct uncached_file file;
    int error = uncached_create(supplement->directory, path, MIB, &file);
    if (error)
        return write_failure(supplement, path, error, why);
    error = remember(supplement, path);
    int unfed = 0;
    struct slice part = {0};
    for (uint64_t done = 0; !error && !unfed && done < size; done += part.size) {
        unfed = feed.next(feed.context, &part, why);
        error = unfed ? 0 : uncached_write(&file, done, part.data, part.size);
    }
    if (!error && !unfed)
        error = uncached_sync(&file);
    uncached_close(&file);
    supplement->bytes += size;
    return error ? write_failure(supplement, path, error, why) : unfed;
}

static int sync_directory(const struct supplement *supplement, const char *path,
                          struct failure *why)
{
    AUTO_CLOSE int fd = openat(supplement->directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fsync(fd) != 0 ? write_failure(supplement, path, -errno, why) : 0;
}

static int write_files(struct supplement *supplement, struct task *task,
                       const struct server *server, struct slice control, struct failure *why)
{
    static const char *const directories[] = {WAL_PATH, WAL_STATUS_PATH, CONTROL_DIRECTORY};
    for (size_t at = 0; at < COUNT_OF(directories); at++) {
        int error = mkdirat(supplement->directory, directories[at], S_IRWXU) != 0
                        ? -errno
                        : remember(supplement, directories[at]);
        if (error)
            return write_failure(supplement, directories[at], error, why);
    }
    const struct sink sink = {supplement, add_file};
    int error = wal_copy(task, supplement->wal, server, supplement->system_identifier, &sink, why);
    if (!error)
        error = sink_add_file(&sink, CONTROL_PATH, control, why);
    if (!error)
        error = sink_add_file(&sink, MAP_PATH, bytes_slice(&server->map_text), why);
    if (!error)
        error = sink_add_file(&sink, LABEL_DRAFT, bytes_slice(&server->label_text), why);
    for (size_t at = 0; !error && at < COUNT_OF(directories); at++)
        error = sync_directory(supplement, directories[at], why);
    return error;
}

static int publish_label(struct supplement *supplement, struct failure *why)
{
    int directory = supplement->directory;
    int error = renameat(directory, LABEL_DRAFT, directory, LABEL_PATH) != 0
                    ? -errno
                    : remember(supplement, LABEL_PATH);
    if (error)
        return write_failure(supplement, LABEL_PATH, error, why);
    if (geteuid() == 0)
        hand_over(supplement);
    error = sync_directory(supplement, ".", why);
    return error || !supplement->was_made ? error : sync_directory(supplement, "..", why);
}

int supplement_write(struct supplement *supplement, struct task *task, struct server *server,
                     struct failure *why)
{
    AUTO_BYTES struct bytes control_file = {0};
    struct pg_control control = {0};
    int error = pg_control_read(task, supplement->data, &control_file, &control, why);
    supplement->system_identifier = control.system_identifier;
    if (!error)
        error = server_stop_backup(server, task, why);
    if (!error)
        error = write_files(supplement, task, server, bytes_slice(&control_file), why);
    if (!error)
        error = task_begin_commit(task, why);
    return error ? error : publish_label(supplement, why);
}

static void remove_written(const struct supplement *supplement)
{
    struct slice rest = bytes_slice(&supplement->written);
    for (const char *path; (path = take_last(&rest));) {
        if (unlinkat(supplement->directory, path, 0) != 0)
            unlinkat(supplement->directory, path, AT_REMOVEDIR);
    }
    if (supplement->was_made)
        rmdir(supplement->path);
}

void supplement_close(struct supplement *supplement, bool keep)
{
    if (!keep)
        remove_written(supplement);
    close_fd(&supplement->directory);
    source_close(supplement->data);
    source_close(supplement->wal);
    bytes_free(&supplement->written);
}
