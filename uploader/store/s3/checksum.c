#include "store/s3/checksum.h"

#include <endian.h>
#include <openssl/evp.h>
#include <stdint.h>

#include "base/crc32c.h"

static struct checksum encode(const void *digest, size_t size)
{
    struct checksum checksum;
    EVP_EncodeBlock((unsigned char *)checksum.text, digest, (int)size);
    return checksum;
}

struct checksum checksum_crc32c(const void *data, size_t size)
{
    uint32_t crc = htobe32(crc32c(0, data, size));
    return encode(&crc, sizeof(crc));
}

struct checksum checksum_md5(const void *data, size_t size)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    size_t length = 0;
    /* It guards against accidents only, so it is asked for in FIPS mode too. */
    if (!EVP_Q_digest(NULL, "MD5", "-fips", data, size, digest, &length))
        length = 0;
    return encode(digest, length);
}
