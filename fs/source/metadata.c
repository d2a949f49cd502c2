#include "source/metadata.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fdpath.h"

static ssize_t or_errno(ssize_t result)
{
    return result < 0 ? -errno : result;
}

ssize_t source_read_link(int fd, char *target, size_t size)
{
    ssize_t length = or_errno(readlinkat(fd, "", target, size));
    if (length < 0)
        return length;
    if ((size_t)length == size)
        return -ENAMETOOLONG;
    target[length] = '\0';
    return length;
}

ssize_t source_list_xattrs(int fd, char *names, size_t size)
{
    ssize_t length = or_errno(flistxattr(fd, names, size));
    return length == -EBADF ? or_errno(listxattr(fd_path(fd).text, names, size)) : length;
}

ssize_t source_get_xattr(int fd, const char *name, void *value, size_t size)
{
    ssize_t length = or_errno(fgetxattr(fd, name, value, size));
    return length == -EBADF ? or_errno(getxattr(fd_path(fd).text, name, value, size)) : length;
}

int source_access(int fd, int mode)
{
    return (int)or_errno(faccessat(AT_FDCWD, fd_path(fd).text, mode, AT_EACCESS));
}

int source_next_data(int fd, uint64_t offset, uint64_t *start, uint64_t *end)
{
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
    off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
    if (hole < 0)
        return -errno;
    *start = data;
    *end = hole > data ? hole : data + 1; /* a hole was punched between the two calls */
    return 0;
}
