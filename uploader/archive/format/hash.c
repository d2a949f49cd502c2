#include "archive/format/hash.h"

#include <openssl/evp.h>
#include <string.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h> /* the same hashes, with the CPU's widest vectors */
#endif

#include "base/arith.h"

struct hash128 hash128(struct slice data, uint64_t seed)
{
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_withSeed(data.data, data.size, seed));
    struct hash128 hash;
    memcpy(hash.bytes, canonical.digest, sizeof(hash.bytes));
    return hash;
}

void hash_pages(struct slice data, uint64_t seed, struct bytes *hashes)
{
    while (data.size > 0) {
        struct hash128 hash = hash128(slice_take(&data, min_u64(data.size, PAGE_BYTES)), seed);
        bytes_add(hashes, &hash, sizeof(hash));
    }
}

static bool sha256_is_ready(struct sha256 *sum)
{
    if (!sum->context && !sum->failed) {
        sum->context = EVP_MD_CTX_new();
        sum->failed = !sum->context || !EVP_DigestInit_ex(sum->context, EVP_sha256(), NULL);
    }
    return !sum->failed;
}

void sha256_add(struct sha256 *sum, struct slice data)
{
    if (sha256_is_ready(sum))
        sum->failed = !EVP_DigestUpdate(sum->context, data.data, data.size);
}

struct sha256_text sha256_end(struct sha256 *sum)
{
    struct sha256_text result = {""};
    uint8_t digest[SHA256_DIGITS / 2];
    if (sha256_is_ready(sum) && EVP_DigestFinal_ex(sum->context, digest, NULL))
        hex_encode(digest, sizeof(digest), result.text);
    EVP_MD_CTX_free(sum->context);
    *sum = (struct sha256){0};
    return result;
}

struct sha256_text sha256_of(struct slice data)
{
    struct sha256 sum = {0};
    sha256_add(&sum, data);
    return sha256_end(&sum);
}
