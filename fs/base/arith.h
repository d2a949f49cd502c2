/* Arithmetic on sizes and offsets. */
#pragma once

#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t clamp_u64(uint64_t value, uint64_t low, uint64_t high)
{
    return min_u64(max_u64(value, low), high);
}

/* `step` need not be a power of two: a stripe of three drives is not. */
static inline uint64_t round_down(uint64_t value, uint64_t step)
{
    return value - value % step;
}

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return round_down(value + step - 1, step);
}
