#include "source/clone.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/channel.h"
#include "base/cleanup.h"

int clone_read_only(const char *path)
{
    AUTO_CLOSE int tree = (int)syscall(SYS_open_tree, AT_FDCWD, path,
                                       OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (tree < 0)
        return -errno;
    /* A read-only mount moves no access time, so noatime, which a user may not set, is not needed.
     */
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    if (syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof(change)))
        return -errno;
    return take_fd(&tree);
}

int clone_over(const char *path)
{
    AUTO_CLOSE int tree = clone_read_only(path);
    if (tree < 0)
        return tree;
    unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS;
    return syscall(SYS_move_mount, tree, "", AT_FDCWD, path, flags) ? -errno : 0;
}

int clone_read_only_as_anyone(const char *path)
{
    int tree = clone_read_only(path);
    if (tree != -EPERM)
        return tree;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t child = fork();
    if (child < 0)
        return -errno;
    if (child == 0) {
        tree = unshare(CLONE_NEWUSER | CLONE_NEWNS) ? -errno : clone_read_only(path);
        _exit(tree < 0 || channel_send_fd(theirs, tree));
    }
    close_fd(&theirs);
    tree = channel_receive_fd(ours);
    waitpid(child, NULL, 0);
    return tree < 0 ? -EPERM : tree;
}
