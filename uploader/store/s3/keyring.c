#include "store/s3/keyring.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"

/* EC2 has the next keys ready this long before the old ones expire. */
#define RENEWAL_MARGIN (300 * SECOND)

/* Threads that are refused together ask the source once. */
#define ASKING_INTERVAL (200 * MILLISECOND)

void keyring_init(struct keyring *keyring)
{
    *keyring = (struct keyring){0};
    pthread_mutex_init(&keyring->lock, NULL);
}

void keyring_destroy(struct keyring *keyring)
{
    pthread_mutex_destroy(&keyring->lock);
    explicit_bzero(&keyring->keys, sizeof(keyring->keys));
}

int64_t keyring_renewal_time(int64_t expires, int64_t now)
{
    if (!expires)
        return INT64_MAX;
    if (expires <= now)
        return now + SECOND;
    /* A source that keeps giving the same keys is asked at ever shorter intervals. */
    int64_t left = expires - now;
    return now + max_u64(left - min_u64(left / 2, RENEWAL_MARGIN), SECOND);
}

static int fetch(struct keyring *keyring, const struct provider_context *context,
                 struct failure *why)
{
    struct keys fresh;
    int error = provide_from_chain(context, &fresh, why);
    if (!error) {
        keyring->keys = fresh;
        keyring->loaded = true;
    } else if (keyring->loaded && !keyring->warned && !*context->cancel) {
        message_warning("cannot renew the AWS keys: %s", why->text);
    }
    keyring->warned = error && keyring->loaded;
    keyring->renew_at = keyring_renewal_time(keyring->keys.expires, context->now);
    explicit_bzero(&fresh, sizeof(fresh));
    return error;
}

int keyring_get(struct keyring *keyring, const struct provider_context *context, struct keys *keys,
                struct failure *why)
{
    pthread_mutex_lock(&keyring->lock);
    int error = 0;
    if (!keyring->loaded || context->now >= keyring->renew_at)
        error = fetch(keyring, context, why);
    if (error && keyring->loaded)
        error = context->now < keyring->keys.expires ? 0 : -EAGAIN;
    *keys = keyring->keys;
    pthread_mutex_unlock(&keyring->lock);
    return error;
}

bool keyring_replace(struct keyring *keyring, const struct provider_context *context,
                     const struct keys *refused)
{
    pthread_mutex_lock(&keyring->lock);
    if (keys_equal(&keyring->keys, refused) && clock_now() - keyring->asked_at >= ASKING_INTERVAL) {
        struct failure warned_about;
        fetch(keyring, context, &warned_about);
        if (keys_equal(&keyring->keys, refused))
            keyring->asked_at = clock_now();
    }
    bool replaced = !keys_equal(&keyring->keys, refused);
    pthread_mutex_unlock(&keyring->lock);
    return replaced;
}
