/* CRC-32C (Castagnoli), of bytes in order or of pieces in any order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the processor has an instruction for it. Without one it is many times slower. */
bool crc32c_is_fast(void);

/* The CRC of what gave `crc`, followed by `data`. That of nothing is 0. */
uint32_t crc32c(uint32_t crc, const void *data, size_t size);

/* What a piece contributes to the CRC of a whole in which `following` more bytes come after it.
 * Zeros contribute 0. */
uint32_t crc32c_share(const void *data, size_t size, uint64_t following);

/* The CRC of `size` bytes, from the exclusive or of their pieces' shares. */
uint32_t crc32c_of_shares(uint32_t shares, uint64_t size);
