#include "archive/push/extent_map.h"

#include "base/arith.h"

static struct extent *items_of(const struct extent_map *map)
{
    return (struct extent *)map->items.data;
}

static size_t count_of(const struct extent_map *map)
{
    return map->items.size / sizeof(struct extent);
}

static bool absorb(const struct extent_map *map, struct extent *last, struct extent next)
{
    if (next.offset > last->offset + last->length + map->least_gap)
        return false;
    last->length = next.offset + next.length - last->offset;
    return true;
}

static void fill_smallest_holes(struct extent_map *map)
{
    struct extent *items = items_of(map);
    size_t kept = 1;
    map->least_gap = max_u64(2 * map->least_gap, map->step);
    for (size_t at = 1; at < count_of(map); at++) {
        if (!absorb(map, &items[kept - 1], items[at]))
            items[kept++] = items[at];
    }
    map->items.size = kept * sizeof(*items);
}

void extent_map_add(struct extent_map *map, uint64_t start, uint64_t end)
{
    if (start >= map->file_size)
        return;
    struct extent extent = {.offset = round_down(start, map->step)};
    extent.length = min_u64(round_up(end, map->step), map->file_size) - extent.offset;
    if (count_of(map) == 0 || !absorb(map, &items_of(map)[count_of(map) - 1], extent))
        bytes_add(&map->items, &extent, sizeof(extent));
    while (count_of(map) > MAX_EXTENTS)
        fill_smallest_holes(map);
}

void extent_map_end(struct extent_map *map, struct bytes *extents)
{
    for (size_t at = 0; at < count_of(map); at++)
        extent_add(extents, items_of(map)[at]);
    extents->failed |= map->items.failed;
    bytes_free(&map->items);
}
