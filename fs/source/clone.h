/* Private read-only copies of a tree of mounts. */
#pragma once

/* Returns a descriptor of a detached copy of `path` and the mounts beneath it, or -errno.
 * Needs the right to mount. */
int clone_read_only(const char *path);

/* The same for anyone: borrows that right from a user namespace, in a child process. */
int clone_read_only_as_anyone(const char *path);
