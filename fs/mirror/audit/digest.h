/* SHA-256 by libcrypto, which is loaded only for those who ask for an audit log. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/failure.h"

enum {
    DIGEST_TEXT_SIZE = 65
};

/* Thread-safe. */
struct crypto;

/* Once this has returned 0, the library opens no more files. Else returns -errno and why. */
int crypto_load(struct crypto **crypto, struct failure *why);
void crypto_free(struct crypto *crypto);

/* Not thread-safe. */
struct digest;

/* NULL if out of memory. */
struct digest *digest_begin(const struct crypto *crypto);
void digest_add(struct digest *digest, const void *bytes, size_t length);

/* In hexadecimal. Nothing may be added afterwards. False if the library failed at any step. */
bool digest_end(struct digest *digest, char text[DIGEST_TEXT_SIZE]);
void digest_free(struct digest *digest);
