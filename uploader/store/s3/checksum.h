/* The checksums that S3 verifies, in the form that its headers take. */
#pragma once

#include <stddef.h>

struct checksum {
    char text[28]; /* base64 */
};

struct checksum checksum_crc32c(const void *data, size_t size);

/* "" if OpenSSL has no MD5. */
struct checksum checksum_md5(const void *data, size_t size);
