#include "mirror/audit/digest.h"

#include <dlfcn.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/text.h"

#define LIBRARY "libcrypto.so.3"
#define OLDER_LIBRARY "libcrypto.so.1.1"
#define DIGEST_OF_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

/* From OpenSSL's crypto.h, which the build does not need. */
enum {
    INIT_NO_LOAD_CONFIG = 0x80, /* reading it could move an access time in the source */
    INIT_NO_ATEXIT = 0x80000,
    DIGEST_SIZE = 32,
};

struct crypto {
    int (*init)(uint64_t options, const void *settings);
    const void *(*sha256)(void);
    void *(*create)(void);
    int (*begin)(void *context, const void *kind, void *engine);
    int (*add)(void *context, const void *bytes, size_t length);
    int (*end)(void *context, unsigned char *sum, unsigned *length);
    void (*destroy)(void *context);
};

struct digest {
    const struct crypto *crypto;
    void *context;
    bool failed;
};

static bool find(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof(address));
    return address;
}

static bool works(const struct crypto *crypto)
{
    char text[DIGEST_TEXT_SIZE];
    struct digest *digest = digest_begin(crypto);
    if (digest)
        digest_add(digest, "abc", 3);
    bool right = digest && digest_end(digest, text) && text_equal(text, DIGEST_OF_ABC);
    digest_free(digest);
    return right;
}

int crypto_load(struct crypto **loaded, struct failure *why)
{
    AUTO_FREE struct crypto *crypto = calloc(1, sizeof(*crypto));
    if (!crypto)
        return failure_set(why, -ENOMEM, "out of memory");
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) {
        failure_set(why, 0, "cannot load %s; install OpenSSL's library (libssl3)", dlerror());
        library = dlopen(OLDER_LIBRARY, RTLD_NOW);
    }
    if (!library)
        return -ELIBACC;
    if (!find(library, "OPENSSL_init_crypto", &crypto->init) ||
        !find(library, "EVP_sha256", &crypto->sha256) ||
        !find(library, "EVP_MD_CTX_new", &crypto->create) ||
        !find(library, "EVP_DigestInit_ex", &crypto->begin) ||
        !find(library, "EVP_DigestUpdate", &crypto->add) ||
        !find(library, "EVP_DigestFinal_ex", &crypto->end) ||
        !find(library, "EVP_MD_CTX_free", &crypto->destroy) ||
        !crypto->init(INIT_NO_LOAD_CONFIG | INIT_NO_ATEXIT, NULL) || !works(crypto))
        return failure_set(why, -ELIBBAD,
                           "libcrypto computes no SHA-256; reinstall OpenSSL's library (libssl3)");
    *loaded = take_pointer(&crypto);
    return 0;
}

void crypto_free(struct crypto *crypto)
{
    free(crypto); /* libcrypto cannot be unloaded */
}

struct digest *digest_begin(const struct crypto *crypto)
{
    struct digest *digest = malloc(sizeof(*digest));
    if (!digest)
        return NULL;
    *digest = (struct digest){crypto, crypto->create()};
    if (digest->context && crypto->begin(digest->context, crypto->sha256(), NULL))
        return digest;
    digest_free(digest);
    return NULL;
}

void digest_add(struct digest *digest, const void *bytes, size_t length)
{
    digest->failed |= !digest->crypto->add(digest->context, bytes, length);
}

bool digest_end(struct digest *digest, char text[DIGEST_TEXT_SIZE])
{
    unsigned char sum[DIGEST_SIZE];
    if (digest->failed || !digest->crypto->end(digest->context, sum, NULL))
        return false;
    for (size_t i = 0; i < DIGEST_SIZE; i++)
        snprintf(text + 2 * i, 3, "%02x", sum[i]);
    return true;
}

void digest_free(struct digest *digest)
{
    if (digest)
        digest->crypto->destroy(digest->context);
    free(digest);
}
