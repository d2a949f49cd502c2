/* One set of AWS credentials. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/failure.h"

struct keys {
    char id[256];
    char secret[256];
    char token[8192]; /* "" unless they are temporary */
    int64_t expires;  /* nanoseconds since 1970, or 0 for never */
    char origin[128]; /* for messages: "the environment" */
};

/* The texts that a source gave; NULL or "" where it gave none. */
struct key_texts {
    const char *id, *secret, *token, *expires;
};

/* Checks and copies them, without surrounding white space. Failures never quote them. */
int keys_set(struct keys *keys, struct key_texts texts, const char *origin, struct failure *why);

/* The same from the JSON of a credential_process, a container's agent or an instance. */
int keys_from_json(struct keys *keys, const char *json, const char *origin, struct failure *why);

bool keys_equal(const struct keys *a, const struct keys *b);

/* Overwrites each occurrence of `secret` in `text`, which came from a server. */
void hide_secret(char *text, const char *secret);
