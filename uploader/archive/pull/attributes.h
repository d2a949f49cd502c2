/* Gives a restored file its owner, extended attributes, mode and times. */
#pragma once

#include "archive/pull/destination.h"

/* `fd` is an O_PATH descriptor for all but regular files and directories. What the file system or
 * the user's rights do not allow is warned of; but for an ordinary user's owners, it also counts as
 * incomplete. Returns 0 or -errno. */
int attributes_apply(struct destination *destination, int fd, const struct entry *entry);

/* Warns that `what` of an entry was not restored, and counts that. */
void attributes_report_loss(struct destination *destination, const struct entry *entry,
                            const char *what, int error);
