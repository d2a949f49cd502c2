#include "archive/pull/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fdpath.h"
#include "base/text.h"

enum {
    MAX_LOSSES_NAMED = 20
};

void attributes_report_loss(struct destination *destination, const struct entry *entry,
                            const char *what, int error)
{
    uint64_t earlier = destination->incomplete++;
    if (earlier < MAX_LOSSES_NAMED)
        message_warning("cannot restore %s of %s/%s: %s", what, destination->path, entry->path,
                        strerror(-error));
    else if (earlier == MAX_LOSSES_NAMED)
        message_warning("further such losses are only counted");
}

/* A refusal, as opposed to a fault. */
static bool is_not_allowed(int error)
{
    return error == EPERM || error == EACCES || error == ENOTSUP || error == EINVAL ||
           error == E2BIG || error == ERANGE;
}

static bool is_open_for_io(const struct entry *entry)
{
    return S_ISREG(entry->mode) || S_ISDIR(entry->mode);
}

static int set_xattr(int fd, const struct entry *entry, struct xattr xattr)
{
    if (is_open_for_io(entry))
        return fsetxattr(fd, xattr.name, xattr.value.data, xattr.value.size, 0);
    return setxattr(fd_path(fd).text, xattr.name, xattr.value.data, xattr.value.size, 0);
}

static int set_xattrs(struct destination *destination, int fd, const struct entry *entry,
                      bool access_acl)
{
    struct xattr xattr;
    for (struct slice rest = entry->xattrs; xattr_next(&rest, &xattr);) {
        if (text_equal(xattr.name, XATTR_ACCESS_ACL) != access_acl || !set_xattr(fd, entry, xattr))
            continue;
        if (!is_not_allowed(errno))
            return -errno;
        attributes_report_loss(destination, entry, xattr.name, -errno);
    }
    return 0;
}

static void drop_inherited_acls(int fd, const struct entry *entry)
{
    removexattr(fd_path(fd).text, XATTR_ACCESS_ACL);
    if (S_ISDIR(entry->mode))
        fremovexattr(fd, XATTR_DEFAULT_ACL);
}

/* A file that keeps the wrong owner must not run with that owner's rights. */
static int set_owner(struct destination *destination, int fd, const struct entry *entry,
                     mode_t *mode)
{
    if (fchownat(fd, "", entry->uid, entry->gid, AT_EMPTY_PATH) == 0)
        return 0;
    if (!is_not_allowed(errno))
        return -errno;
    if (geteuid() == 0)
        attributes_report_loss(destination, entry, "the owner", -errno);
    else
        message_warning_once(
            &destination->said_owners,
            "cannot restore the owners of some files in %s: %s; run as root for that",
            destination->path, strerror(errno));
    *mode &= ~(mode_t)(S_ISUID | S_ISGID);
    return 0;
}

static int set_mode_and_times(struct destination *destination, int fd, const struct entry *entry,
                              mode_t mode)
{
    const struct timespec times[] = {entry->atime, entry->mtime};
    bool done = is_open_for_io(entry) ? !fchmod(fd, mode) && !futimens(fd, times)
                                      : (S_ISLNK(entry->mode) || !chmod(fd_path(fd).text, mode)) &&
                                            !utimensat(AT_FDCWD, fd_path(fd).text, times, 0);
    if (!done && !is_not_allowed(errno))
        return -errno;
    if (!done)
        attributes_report_loss(destination, entry, "the mode or times", -errno);
    return 0;
}

/* The order matters: a new owner clears capabilities, and an ACL or a mode may take away the right
 * to set other attributes. */
int attributes_apply(struct destination *destination, int fd, const struct entry *entry)
{
    mode_t mode = entry->mode & ALLPERMS;
    if (destination->may_inherit_acls && !S_ISLNK(entry->mode))
        drop_inherited_acls(fd, entry);
    int error = set_owner(destination, fd, entry, &mode);
    if (!error)
        error = set_xattrs(destination, fd, entry, false);
    if (!error)
        error = set_xattrs(destination, fd, entry, true);
    return error ? error : set_mode_and_times(destination, fd, entry, mode);
}
