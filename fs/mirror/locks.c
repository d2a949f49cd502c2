/* flock and fcntl locks, taken on the source. Each owner of fcntl locks gets a descriptor of its
 * own there, since the daemon is one process and its process-wide locks would all be the same. */
#include <sys/file.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"
#include "mirror/handle.h"

/* A blocked lock is tried again and again, so that its caller can be interrupted. */
#define RETRY_EVERY (5 * MILLISECOND)

struct lock_owner {
    LIST_ENTRY(lock_owner) link;
    uint64_t id;
    int fd;
};

struct claim {
    struct drop drop; /* first, so that its address is this one's */
    fuse_req_t request;
    uint64_t owner;
    int operation; /* flock's; 0 for fcntl */
    struct flock range;
};

/* Called with the handle's lock. */
static struct lock_owner *find_owner(struct handle *handle, uint64_t id)
{
    struct lock_owner *owner;
    LIST_FOREACH(owner, &handle->lock_owners, link) {
        if (owner->id == id)
            break;
    }
    return owner;
}

static int owner_fd(struct handle *handle, uint64_t id)
{
    struct lock_owner *owner = find_owner(handle, id);
    if (owner)
        return owner->fd;
    AUTO_CLOSE int fd = source_reopen(handle->mirror->source, handle->fd);
    if (fd < 0 || !(owner = malloc(sizeof(*owner))))
        return -ENOLCK;
    *owner = (struct lock_owner){.id = id, .fd = take_fd(&fd)};
    LIST_INSERT_HEAD(&handle->lock_owners, owner, link);
    return owner->fd;
}

static void remove_owner(struct lock_owner *owner)
{
    LIST_REMOVE(owner, link);
    close(owner->fd);
    free(owner);
}

void locks_release_owner(struct handle *handle, uint64_t id)
{
    pthread_mutex_lock(&handle->lock);
    struct lock_owner *owner = find_owner(handle, id);
    if (owner)
        remove_owner(owner);
    pthread_mutex_unlock(&handle->lock);
}

void locks_release_all(struct handle *handle)
{
    pthread_mutex_lock(&handle->lock);
    while (!LIST_EMPTY(&handle->lock_owners))
        remove_owner(LIST_FIRST(&handle->lock_owners));
    if (handle->has_flock) /* the descriptor itself may stay open for a read in flight */
        flock(handle->fd, LOCK_UN);
    handle->has_flock = false;
    pthread_mutex_unlock(&handle->lock);
}

static int control(struct handle *handle, uint64_t owner, int command, struct flock *range)
{
    range->l_pid = 0;
    pthread_mutex_lock(&handle->lock);
    int fd = owner_fd(handle, owner);
    int error = fd < 0 ? fd : fcntl(fd, command, range) ? -errno : 0;
    pthread_mutex_unlock(&handle->lock);
    return error == -EACCES ? -EAGAIN : error;
}

static int try_claim(struct claim *claim)
{
    struct handle *handle = claim->drop.handle;
    if (!claim->operation)
        return control(handle, claim->owner, F_OFD_SETLK, &claim->range);
    pthread_mutex_lock(&handle->lock);
    int error = flock(handle->fd, claim->operation | LOCK_NB) ? -errno : 0;
    handle->has_flock = true;
    pthread_mutex_unlock(&handle->lock);
    return error;
}

static void end_claim(struct claim *claim, int error)
{
    fuse_reply_err(claim->request, -error);
    handle_let_go(claim->drop.handle);
    free(claim);
}

static void granted(struct drop *drop)
{
    end_claim((struct claim *)drop, 0);
}

/* What was read before the lock is not what the lock protects. */
static void conclude(struct claim *claim, int error)
{
    struct handle *handle = claim->drop.handle;
    bool unlocks = claim->operation ? claim->operation & LOCK_UN : claim->range.l_type == F_UNLCK;
    if (error || unlocks) {
        end_claim(claim, error);
        return;
    }
    stream_discard(handle->stream);
    node_lock(handle->mirror->nodes, handle->node);
    bool has_pages = handle->node->size.filled;
    node_unlock(handle->mirror->nodes, handle->node);
    if (has_pages)
        dropper_add(handle->mirror->dropper, &claim->drop);
    else
        end_claim(claim, 0);
}

static void *wait_for_claim(void *argument)
{
    struct claim *claim = argument;
    int error;
    do {
        clock_sleep(RETRY_EVERY);
        bool given_up =
            fuse_req_interrupted(claim->request) || atomic_load(&claim->drop.handle->mirror->ended);
        error = given_up ? -EINTR : try_claim(claim);
    } while (error == -EAGAIN);
    conclude(claim, error);
    return NULL;
}

static void start_claim(struct handle *handle, const struct claim *wanted, bool wait)
{
    struct claim *claim = handle ? malloc(sizeof(*claim)) : NULL;
    if (!claim) {
        fuse_reply_err(wanted->request, ENOLCK);
        return;
    }
    *claim = *wanted;
    claim->drop = (struct drop){.handle = handle, .done = granted};
    handle_hold(handle);
    int error = try_claim(claim);
    pthread_t waiter;
    if (error != -EAGAIN || !wait)
        conclude(claim, error);
    else if (thread_start(&waiter, "quietfs-lock", wait_for_claim, claim) == 0)
        pthread_detach(waiter);
    else
        conclude(claim, -ENOLCK);
}

void on_setlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info, struct flock *range,
              int wait)
{
    (void)id;
    struct claim claim = {.request = request, .owner = info->lock_owner, .range = *range};
    start_claim(handle_of(info), &claim, wait);
}

void on_flock(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info, int operation)
{
    (void)id;
    struct claim claim = {.request = request, .operation = operation};
    start_claim(handle_of(info), &claim, !(operation & LOCK_NB));
}

void on_getlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info, struct flock *range)
{
    (void)id;
    struct handle *handle = handle_of(info);
    int error = handle ? control(handle, info->lock_owner, F_OFD_GETLK, range) : -ENOLCK;
    if (error)
        fuse_reply_err(request, -error);
    else
        fuse_reply_lock(request, range);
}
