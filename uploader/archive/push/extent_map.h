/* A file's runs of data, in bounded memory. Pure. */
#pragma once

#include "archive/format/entry.h"

/* With more, the smallest holes are stored as zeros. A restore makes holes of those again. */
#define MAX_EXTENTS 65536

/* Start from {.file_size, .step}. */
struct extent_map {
    uint64_t file_size;
    uint64_t step;      /* extents are widened to multiples of this */
    uint64_t least_gap; /* a hole of no more than this is filled */
    struct bytes items; /* of struct extent */
};

/* Runs come in order, and are cut at the file's size. */
void extent_map_add(struct extent_map *map, uint64_t start, uint64_t end);

/* Appends the list that an entry holds, and frees the map. */
void extent_map_end(struct extent_map *map, struct bytes *extents);
