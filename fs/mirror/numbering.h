/* Inode numbers for a mirror that shows several file systems as one. Thread-safe; takes no lock.
 *
 * Each file system has a space. The source's own is 0, and its numbers stay as they are. A nested
 * one's comes from the path where it begins, so a number depends neither on the order of access
 * nor on device numbers. Backup tools store these numbers: the scheme may never change. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct numbering;

/* NULL if out of memory. */
struct numbering *numbering_create(void);
void numbering_destroy(struct numbering *numbering);

/* For the file system that begins at `path`, relative to the source. */
uint64_t numbering_space_at(const char *path);

/* For a file whose device is not its directory's, as on overlayfs. */
uint64_t numbering_space_within(uint64_t directory_space, uint64_t device);

/* Replaces *inode with the mirror's number: the top bit, a 31-bit tag for the space and the upper
 * half of the number, and the lower half. False if something else already has that tag. */
bool numbering_map(struct numbering *numbering, uint64_t space, uint64_t *inode);
