#include "archive/table.h"

#include <search.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

struct row {
    struct slice key;
    alignas(max_align_t) uint8_t value[]; /* and then the key's bytes */
};

static int compare_rows(const void *left, const void *right)
{
    struct slice a = ((const struct row *)left)->key;
    struct slice b = ((const struct row *)right)->key;
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return memcmp(a.data, b.data, a.size);
}

void *table_add(struct table *table, struct slice key, size_t value_size)
{
    struct row *row = malloc(sizeof(*row) + value_size + key.size);
    if (!row)
        return NULL;
    row->key = slice_of(memcpy(row->value + value_size, key.data, key.size), key.size);
    if (tsearch(row, &table->root, compare_rows))
        return row->value;
    free(row);
    return NULL;
}

void *table_find(const struct table *table, struct slice key)
{
    struct row **found = tfind(&(struct row){.key = key}, &table->root, compare_rows);
    return found ? (*found)->value : NULL;
}

void table_remove(struct table *table, void *value)
{
    struct row *row = (struct row *)((uint8_t *)value - offsetof(struct row, value));
    tdelete(row, &table->root, compare_rows);
    free(row);
}

void table_free(struct table *table)
{
    tdestroy(table->root, free);
    table->root = NULL;
}
