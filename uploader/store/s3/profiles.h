/* The profiles of ~/.aws/config and ~/.aws/credentials. Failures name a file and a line but never
 * quote it. (inih is no help: it cuts long lines and section names, and does not nest.) */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/failure.h"

/* Start from {0}. */
struct profiles {
    struct profile_entry *entries;
    size_t count;
};

enum profile_file {
    PROFILE_CONFIG,
    PROFILE_CREDENTIALS
};

/* Reads both files, from where the environment says. A missing file is empty. */
int profiles_load(struct profiles *profiles, struct failure *why);

/* Adds one file's settings, which override those before. `path` is for messages. */
int profiles_parse(struct profiles *profiles, const char *data, size_t size, enum profile_file kind,
                   const char *path, struct failure *why);

bool profiles_has(const struct profiles *profiles, const char *profile);

/* NULL if unset or empty. A nested setting is named as in "s3.addressing_style". */
const char *profiles_get(const struct profiles *profiles, const char *profile, const char *key);

/* The endpoint_url for "s3" or "sts" in the profile's services section, or NULL. */
const char *profiles_service_endpoint(const struct profiles *profiles, const char *profile,
                                      const char *service);

void profiles_free(struct profiles *profiles);

#define AUTO_PROFILES __attribute__((cleanup(profiles_free)))

/* NULL if unset or empty. */
const char *environment(const char *name);
