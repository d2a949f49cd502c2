/* SHA256_Init allocates nothing and so cannot fail. With EVP_DigestInit, every sum that is stored
 * or compared could be missing. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "archive/format/hash.h"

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

static SHA256_CTX *context_of(struct sha256 *sum)
{
    if (!sum->has_begun)
        SHA256_Init(&sum->context);
    sum->has_begun = true;
    return &sum->context;
}

void sha256_add(struct sha256 *sum, struct slice data)
{
    SHA256_Update(context_of(sum), data.data, data.size);
}

struct sha256_text sha256_end(struct sha256 *sum)
{
    struct sha256_text result;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256_Final(digest, context_of(sum));
    hex_encode(digest, sizeof(digest), result.text);
    *sum = (struct sha256){0};
    return result;
}

struct sha256_text sha256_of(struct slice data)
{
    struct sha256 sum = {0};
    sha256_add(&sum, data);
    return sha256_end(&sum);
}
