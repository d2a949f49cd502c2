#include "store/s3/checksum.h"

#include <endian.h>
#include <openssl/evp.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>

#if defined(__x86_64__)

bool checksum_has_crc32c(void)
{
    return __builtin_cpu_supports("sse4.2");
}

static uint32_t add_word(uint32_t crc, uint64_t word)
{
    uint64_t wide = crc;
    __asm__("crc32q %1, %0" : "+r"(wide) : "r"(word));
    return (uint32_t)wide;
}

#elif defined(__aarch64__)

bool checksum_has_crc32c(void)
{
    return getauxval(AT_HWCAP) & HWCAP_CRC32;
}

static uint32_t add_word(uint32_t crc, uint64_t word)
{
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
    return crc;
}

#else

bool checksum_has_crc32c(void)
{
    return false;
}

#define BITWISE_ONLY
#endif

static uint32_t add_byte(uint32_t crc, uint8_t byte)
{
    const uint32_t castagnoli = 0x82f63b78;
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++)
        crc = crc >> 1 ^ (crc & 1 ? castagnoli : 0);
    return crc;
}

static struct checksum encode(const void *digest, size_t size)
{
    struct checksum checksum;
    EVP_EncodeBlock((unsigned char *)checksum.text, digest, (int)size);
    return checksum;
}

struct checksum checksum_crc32c(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint32_t crc = UINT32_MAX;
    size_t done = 0;
#ifndef BITWISE_ONLY
    for (uint64_t word; size - done >= sizeof(word); done += sizeof(word)) {
        memcpy(&word, bytes + done, sizeof(word));
        crc = add_word(crc, le64toh(word));
    }
#endif
    for (; done < size; done++)
        crc = add_byte(crc, bytes[done]);
    crc = htobe32(~crc);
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
