#include "archive/push/index_writer.h"

#include <string.h>

#include "archive/budget.h"

enum {
    RECORDS_BUFFER,
    PAGES_BUFFER,
    SPARE_BUFFER, /* to compress into */
};
_Static_assert(INDEX_BUFFERS == SPARE_BUFFER + 1, "the budget counts them");

static uint8_t *buffer_of(const struct index_writer *writer, enum series series)
{
    return buffer_at(writer->buffers, series == SERIES_INDEX ? RECORDS_BUFFER : PAGES_BUFFER);
}

int index_writer_init(struct index_writer *writer, struct task *task, size_t object_size,
                      struct manifest *manifest, struct failure *why)
{
    *writer = (struct index_writer){
        .store = task->store, .manifest = manifest, .object_size = object_size};
    return task_reserve(task, INDEX_BUFFERS, codec_bound(object_size), &writer->buffers, why);
}

static int store_next(struct index_writer *writer, enum series series, struct failure *why)
{
    struct slice object = slice_of(buffer_of(writer, series), writer->filled[series]);
    writer->filled[series] = 0;
    if (object.size == 0)
        return 0;
    if (series == SERIES_INDEX) {
        uint8_t *spare = buffer_at(writer->buffers, SPARE_BUFFER);
        codec_begin(&writer->codec, spare, writer->buffers.size);
        ssize_t size = codec_end(&writer->codec, object);
        if (size < 0)
            return out_of_memory(why);
        object = slice_of(spare, size);
    }
    struct manifest *manifest = writer->manifest;
    struct key key =
        key_in_series(&manifest->summary.push, series, manifest_count(manifest, series));
    struct object_sum sum = {object.size, sha256_of(object)};
    int error = manifest_add(manifest, series, &sum, why);
    return error ? error
                 : store_put(writer->store, key.text, object.data, object.size, STORE_REPLACE, why);
}

int index_writer_add(struct index_writer *writer, enum series series, const struct bytes *data,
                     struct failure *why)
{
    size_t *filled = &writer->filled[series];
    int error = data->failed ? out_of_memory(why) : 0;
    for (struct slice rest = bytes_slice(data); !error && rest.size > 0;) {
        struct slice piece = slice_take(&rest, min_u64(rest.size, writer->object_size - *filled));
        memcpy(buffer_of(writer, series) + *filled, piece.data, piece.size);
        *filled += piece.size;
        if (*filled == writer->object_size)
            error = store_next(writer, series, why);
    }
    return error;
}

static int store_sums(struct index_writer *writer, struct failure *why)
{
    struct manifest *manifest = writer->manifest;
    AUTO_BYTES struct bytes text = {0};
    manifest_print_sums(manifest, &text);
    if (text.failed)
        return out_of_memory(why);
    manifest->singles[SINGLE_SUMS] = (struct object_sum){text.size, sha256_of(bytes_slice(&text))};
    return store_put(writer->store, key_of_single(&manifest->summary.push, SINGLE_SUMS).text,
                     text.data, text.size, STORE_REPLACE, why);
}

int index_writer_finish(struct index_writer *writer, struct failure *why)
{
    int error = store_next(writer, SERIES_INDEX, why);
    if (!error)
        error = store_next(writer, SERIES_PAGES, why);
    return error ? error : store_sums(writer, why);
}

void index_writer_free(struct index_writer *writer)
{
    codec_free(&writer->codec);
}
