#include "archive/read/series_reader.h"

#include "archive/catalog.h"
#include "archive/task.h"
#include "base/cleanup.h"

int series_is_damaged(const struct series_reader *reader, const char *problem, struct failure *why)
{
    struct key key = key_in_series(&reader->manifest->summary.push, reader->series,
                                   reader->fetched ? reader->fetched - 1 : 0);
    return object_is_damaged(reader->store, key.text, problem, why);
}

static int expand(struct series_reader *reader, struct slice frame, struct failure *why)
{
    if (!reader->object)
        reader->object = malloc(FRAME_MAX_SIZE);
    if (!reader->object)
        return out_of_memory(why);
    ssize_t size = codec_expand(&reader->codec, frame, reader->object, FRAME_MAX_SIZE);
    if (size == -ENOMEM)
        return out_of_memory(why);
    if (size < 0)
        return series_is_damaged(reader, "it is not an LZ4 frame", why);
    reader->rest = slice_of(reader->object, size);
    return 0;
}

static int fetch_next(struct series_reader *reader, struct failure *why)
{
    const struct manifest *manifest = reader->manifest;
    if (reader->fetched == manifest_count(manifest, reader->series))
        return series_is_damaged(reader, "it ends too soon", why);
    struct key key = key_in_series(&manifest->summary.push, reader->series, reader->fetched);
    const struct object_sum *sum = manifest_object(manifest, reader->series, reader->fetched++);
    AUTO_FREE char *object = NULL;
    int error = catalog_fetch(reader->store, key.text, sum, &object, why);
    if (error)
        return error;
    if (reader->series == SERIES_INDEX)
        return expand(reader, slice_of(object, sum->size), why);
    free(reader->object);
    reader->object = take_pointer(&object);
    reader->rest = slice_of(reader->object, sum->size);
    return 0;
}

int series_read(struct series_reader *reader, size_t size, struct bytes *out, struct failure *why)
{
    while (size > 0) {
        int error = reader->rest.size == 0 ? fetch_next(reader, why) : 0;
        if (error)
            return error;
        struct slice piece = slice_take(&reader->rest, min_u64(size, reader->rest.size));
        bytes_add(out, piece.data, piece.size);
        size -= piece.size;
    }
    return out->failed ? out_of_memory(why) : 0;
}

static bool pass_object(struct series_reader *reader, uint64_t *size)
{
    if (reader->fetched == manifest_count(reader->manifest, reader->series))
        return false;
    uint64_t whole = manifest_object(reader->manifest, reader->series, reader->fetched)->size;
    if (whole > *size)
        return false;
    *size -= whole;
    reader->fetched++;
    return true;
}

int series_skip(struct series_reader *reader, uint64_t size, struct failure *why)
{
    int error = 0;
    while (!error && size > 0) {
        if (reader->rest.size > 0)
            size -= slice_take(&reader->rest, min_u64(size, reader->rest.size)).size;
        else if (!pass_object(reader, &size))
            error = fetch_next(reader, why);
    }
    return error;
}

bool series_has_ended(const struct series_reader *reader)
{
    return reader->rest.size == 0 &&
           reader->fetched == manifest_count(reader->manifest, reader->series);
}

void series_reader_free(struct series_reader *reader)
{
    free(reader->object);
    codec_free(&reader->codec);
}
