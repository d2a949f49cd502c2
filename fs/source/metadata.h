/* What a file holds besides its data and its stat. Each takes any descriptor from source.h, O_PATH
 * ones included unless it says otherwise, and returns a length or 0, or else -errno. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The target of a symlink, terminated. */
ssize_t source_read_link(int fd, char *target, size_t size);

/* As listxattr(2) and getxattr(2). POSIX ACLs are the attributes system.posix_acl_*. */
ssize_t source_list_xattrs(int fd, char *names, size_t size);
ssize_t source_get_xattr(int fd, const char *name, void *value, size_t size);

/* As access(2), for the process's effective user. */
int source_access(int fd, int mode);

/* The first run of data at or after `offset`, as [*start, *end), or -ENXIO if there is none.
 * Data that is not yet written back counts. Needs a descriptor that is open for reading. */
int source_next_data(int fd, uint64_t offset, uint64_t *start, uint64_t *end);
