/* Private read-only copies of a tree of mounts. */
#pragma once

/* Returns a descriptor of a detached copy of `path` and the mounts beneath it, or -errno.
 * Needs the right to mount. */
int clone_read_only(const char *path);

/* Mounts such a copy over `path` itself, in this mount namespace. Returns 0 or -errno. */
int clone_over(const char *path);

/* As clone_read_only, for anyone: borrows that right from a user namespace, in a child process. */
int clone_read_only_as_anyone(const char *path);
