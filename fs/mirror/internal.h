/* What the mirror's own files share. Every handler sends exactly one reply, itself or through the
 * work that it starts. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#define LIBFUSE_HAS(major, minor) (FUSE_VERSION >= FUSE_MAKE_VERSION(major, minor))

#include "mirror/mirror.h"
#include "mirror/node.h"

struct mirror {
    /* Fixed once started. */
    struct mirror_settings settings;
    struct source *source;
    struct engine *engine;
    struct dropper *dropper;
    struct audit *audit; /* or NULL */
    struct fuse_session *session;
    struct loop *loop;
    struct nodes *nodes;
    struct node *root;
    struct numbering *numbering;
    struct readers *readers;
    struct lookahead *lookahead; /* NULL if the mirror does not guess */
    double validity;             /* of a settled file's attributes, as the kernel takes it */

    atomic_uint handles; /* not yet freed */
    atomic_bool ended;
    atomic_bool failed_reads;
    atomic_bool withheld;
    atomic_bool said_nested;
    _Atomic uint64_t changed_files;
    _Atomic uint64_t windowed_bytes;
};

static inline struct mirror *mirror_of(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

/* The thread that made the request; 0 if the kernel did, or one that the daemon cannot see. */
static inline pid_t caller_of(fuse_req_t request)
{
    return fuse_req_ctx(request)->pid;
}

static inline struct caller identify_caller(fuse_req_t request)
{
    return (struct caller){caller_of(request), fuse_req_ctx(request)->uid};
}

/* A node's id is its address. */
static inline struct node *node_with_id(const struct mirror *mirror, fuse_ino_t id)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return id == FUSE_ROOT_ID ? mirror->root : (struct node *)(uintptr_t)id;
}

static inline struct node *node_of(fuse_req_t request, fuse_ino_t id)
{
    return node_with_id(mirror_of(request), id);
}

static inline fuse_ino_t id_of(const struct node *node)
{
    return node->parent ? (uintptr_t)node : FUSE_ROOT_ID;
}

static inline struct handle *handle_of(const struct fuse_file_info *info)
{
    return (struct handle *)(uintptr_t)info->fh; // NOLINT(performance-no-int-to-ptr)
}

/* entry.c */

/* Looks `name` up in `parent`, which is open as `directory`, and counts that look-up. */
int entry_find(fuse_req_t request, struct node *parent, int directory, const char *name,
               struct fuse_entry_param *entry);

/* What the kernel is told of a node. */
struct description {
    struct statx found;
    struct stat told;
    double validity;
};

/* `via` is the open file that the kernel asks on behalf of, or NULL. Returns 0 or -errno. */
int entry_describe(struct mirror *mirror, struct node *node, pid_t caller, const struct handle *via,
                   struct description *description);

/* Whether the directory is shown empty because of one_file_system. */
bool entry_is_fenced(const struct mirror *mirror, const struct node *directory);

/* Notes and, the first time, says that `name` in `node` ("" for `node` itself) cannot be shown as
 * it is. Returns the -errno for the reader. */
int entry_withhold(struct mirror *mirror, const struct node *node, const char *name,
                   const char *reason);

/* Returns -ESTALE for what a later mount hides in the source, else 0 or another -errno. */
int entry_check_uncovered(struct mirror *mirror, const struct node *node);

void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name);
void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups);
void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);

/* metadata.c */
void on_readlink(fuse_req_t request, fuse_ino_t id);
void on_access(fuse_req_t request, fuse_ino_t id, int mode);
void on_statfs(fuse_req_t request, fuse_ino_t id);
void on_listxattr(fuse_req_t request, fuse_ino_t id, size_t size);
void on_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t size);
void on_ioctl(fuse_req_t request, fuse_ino_t id, unsigned command, void *argument,
              struct fuse_file_info *info, unsigned flags, const void *in, size_t in_size,
              size_t out_size);

/* directory.c */
void on_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                struct fuse_file_info *info);
void on_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info);
void on_releasedir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);

/* open.c */
void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void on_flush(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);

/* read.c */
void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
             struct fuse_file_info *info);
void on_lseek(fuse_req_t request, fuse_ino_t id, off_t offset, int whence,
              struct fuse_file_info *info);

/* locks.c */
void on_getlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info, struct flock *range);
void on_setlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info, struct flock *range,
              int wait);
void on_flock(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info, int operation);

/* Gives up the locks that `owner` took through the handle. */
void locks_release_owner(struct handle *handle, uint64_t owner);
void locks_release_all(struct handle *handle);

/* mirror.c */

/* The absolute path of the node's file in the source. The caller frees it. NULL if out of memory.
 */
char *mirror_path_of(const struct mirror *mirror, const struct node *node);

/* Says once that another file system begins at `path`, relative to the source. */
void mirror_warn_of_nested(struct mirror *mirror, const char *path);
