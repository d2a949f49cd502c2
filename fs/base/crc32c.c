#include "base/crc32c.h"

#include <endian.h>
#include <string.h>
#include <sys/auxv.h>

/* A CRC register is a polynomial whose top bit is the coefficient of x^0. */
#define POLYNOMIAL UINT32_C(0x82f63b78)
#define X_TO_THE(power) (UINT32_C(1) << (31 - (power)))

/* The instruction takes three cycles but can start every cycle, so three streams run side by side.
 * Joining them costs as much as this many bytes do. */
#define STREAMS_MIN_SIZE 16384

#if defined(__x86_64__)

bool crc32c_is_fast(void)
{
    return __builtin_cpu_supports("sse4.2");
}

static uint64_t add_word(uint64_t state, uint64_t word)
{
    __asm__("crc32q %1, %0" : "+r"(state) : "r"(word));
    return state;
}

#elif defined(__aarch64__)

bool crc32c_is_fast(void)
{
    return getauxval(AT_HWCAP) & HWCAP_CRC32;
}

static uint64_t add_word(uint64_t state, uint64_t word)
{
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
    return state;
}

#else

bool crc32c_is_fast(void)
{
    return false;
}

#define BITWISE_ONLY
#endif

static uint32_t times_x(uint32_t value)
{
    return value >> 1 ^ (POLYNOMIAL & -(value & 1));
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
    uint32_t product = 0;
    for (; a; a <<= 1, b = times_x(b))
        product ^= b & -(a >> 31);
    return product;
}

/* What `count` zero bytes multiply the register by. */
static uint32_t factor_of_zeros(uint64_t count)
{
    uint32_t factor = X_TO_THE(0);
    for (uint32_t square = X_TO_THE(8); count; count >>= 1, square = multiply(square, square)) {
        if (count & 1)
            factor = multiply(factor, square);
    }
    return factor;
}

static uint32_t add_bytes(uint32_t state, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        state ^= bytes[at];
        for (int bit = 0; bit < 8; bit++)
            state = times_x(state);
    }
    return state;
}

#ifndef BITWISE_ONLY

static uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof(word));
    return le64toh(word);
}

static uint32_t add_streams(uint32_t state, const uint8_t *bytes, size_t each)
{
    uint64_t first = state;
    uint64_t second = 0;
    uint64_t third = 0;
    for (size_t at = 0; at < each; at += 8) {
        first = add_word(first, word_at(bytes + at));
        second = add_word(second, word_at(bytes + each + at));
        third = add_word(third, word_at(bytes + 2 * each + at));
    }
    uint32_t factor = factor_of_zeros(each);
    return multiply(multiply((uint32_t)first, factor) ^ (uint32_t)second, factor) ^ (uint32_t)third;
}

/* The low bytes of the register cancel against the data, so a short tail is one more word. */
static uint32_t add_tail(uint32_t state, const uint8_t *bytes, size_t size)
{
    uint8_t padded[8] = {0};
    memcpy(padded, bytes, size);
    uint64_t mixed = word_at(padded) ^ state;
    return (uint32_t)(add_word(0, mixed << (64 - 8 * size)) ^ mixed >> 8 * size);
}

static uint32_t add_words(uint32_t state, const uint8_t *bytes, size_t size)
{
    size_t done = size < STREAMS_MIN_SIZE ? 0 : size - size % 24;
    if (done > 0)
        state = add_streams(state, bytes, done / 3);
    for (; size - done >= 8; done += 8)
        state = (uint32_t)add_word(state, word_at(bytes + done));
    return done < size ? add_tail(state, bytes + done, size - done) : state;
}

#endif

static uint32_t add(uint32_t state, const void *data, size_t size)
{
#ifndef BITWISE_ONLY
    if (crc32c_is_fast())
        return add_words(state, data, size);
#endif
    return add_bytes(state, data, size);
}

uint32_t crc32c(uint32_t crc, const void *data, size_t size)
{
    return ~add(~crc, data, size);
}

uint32_t crc32c_share(const void *data, size_t size, uint64_t following)
{
    return multiply(factor_of_zeros(following), add(0, data, size));
}

uint32_t crc32c_of_shares(uint32_t shares, uint64_t size)
{
    return ~(multiply(factor_of_zeros(size), UINT32_MAX) ^ shares);
}
