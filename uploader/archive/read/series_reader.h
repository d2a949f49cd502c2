/* The bytes of a backup's index or page hashes, one checked object at a time. */
#pragma once

#include "archive/format/codec.h"
#include "archive/format/manifest.h"
#include "store/store.h"

/* Start from {store, manifest, series}. */
struct series_reader {
    struct store *store;
    const struct manifest *manifest;
    enum series series;

    size_t fetched;
    char *object;
    struct slice rest;
    struct codec codec;
};

/* Appends exactly `size` bytes to `out`. */
int series_read(struct series_reader *reader, size_t size, struct bytes *out, struct failure *why);

/* Passes over `size` bytes of page hashes, and fetches no object that it passes whole. */
int series_skip(struct series_reader *reader, uint64_t size, struct failure *why);

bool series_has_ended(const struct series_reader *reader);

/* Blames the object that was read last. Returns -EBADMSG. */
int series_is_damaged(const struct series_reader *reader, const char *problem, struct failure *why);

void series_reader_free(struct series_reader *reader);
