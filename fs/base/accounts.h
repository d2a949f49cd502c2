/* The names of the machine's own users, as they were at one moment. Thread-safe.
 *
 * The name service is not asked: it may wait for a network or for the daemon itself, and glibc's
 * crashes when an allocation fails. */
#pragma once

#include <sys/types.h>

struct accounts;

/* From /etc/passwd; none if that cannot be read. NULL if out of memory. */
struct accounts *accounts_load(void);
void accounts_free(struct accounts *accounts);

/* NULL if the user has no name. */
const char *accounts_name(const struct accounts *accounts, uid_t user);
