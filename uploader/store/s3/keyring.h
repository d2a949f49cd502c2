/* The current keys, fetched when first needed and again before they expire. Thread-safe. */
#pragma once

#include <pthread.h>

#include "store/s3/providers.h"

struct keyring {
    pthread_mutex_t lock; /* guards the rest, and is held while keys are fetched */
    struct keys keys;
    bool loaded;
    bool warned;
    int64_t renew_at; /* by the server's clock */
    int64_t asked_at; /* by clock_now(): the last time that a refusal brought no new keys */
};

void keyring_init(struct keyring *keyring);
void keyring_destroy(struct keyring *keyring);

/* Copies the keys to sign with. Keys that could not be renewed serve until they expire. -EAGAIN if
 * another call may succeed, which is always so once there have been keys. */
int keyring_get(struct keyring *keyring, const struct provider_context *context, struct keys *keys,
                struct failure *why);

/* Says that the server did not accept `refused`. Returns whether there are other keys now. */
bool keyring_replace(struct keyring *keyring, const struct provider_context *context,
                     const struct keys *refused);

/* When keys that were obtained at `now` should be renewed. */
int64_t keyring_renewal_time(int64_t expires, int64_t now);
