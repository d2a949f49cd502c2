#include "archive/read/index.h"

#include <unistd.h>

#include "archive/task.h"
#include "base/clock.h"

static uint64_t object_size(const struct manifest *manifest, uint32_t number)
{
    return number < manifest_count(manifest, manifest_data_series(manifest))
               ? manifest_object(manifest, manifest_data_series(manifest), number)->size
               : 0;
}

static bool pass_frame(struct index_position *at, const struct manifest *manifest,
                       const struct frame_place *frame)
{
    if (frame->object != at->object || frame->offset != at->offset ||
        frame->size > manifest->frame_size ||
        frame->stored_size > codec_bound(manifest->frame_size))
        return false;
    uint64_t size = object_size(manifest, at->object);
    at->offset += frame->stored_size;
    if (at->offset == size) {
        at->object++;
        at->offset = 0;
    }
    return at->offset < size;
}

static bool pass_entry(struct index_position *at, const struct manifest *manifest,
                       const struct entry *entry)
{
    bool is_first = at->entries++ == 0;
    bool fits_kind = manifest->summary.kind == BACKUP_TREE
                         ? is_first == (*entry->path == '\0')
                         : is_first && manifest->summary.kind == BACKUP_FILE &&
                               entry_is_file(entry) && path_name(entry->path) == entry->path;
    if (!fits_kind || entry->data_offset < max_u64(at->stream, at->data_end))
        return false;
    at->data_end = entry->data_offset + entry_data_size(entry);
    return at->data_end <= manifest->stream_size;
}

static bool pass(struct index_position *at, const struct manifest *manifest,
                 const struct record *record)
{
    bool is_full = manifest->summary.depth == 0;
    if (record->type == RECORD_FRAME) {
        at->stream += record->frame.size;
        return is_full && pass_frame(at, manifest, &record->frame);
    }
    if (record->type == RECORD_DELTA) {
        const struct delta *delta = &record->delta;
        at->stream += delta->size;
        return !is_full && delta->size <= manifest->frame_size &&
               (delta->kept.size == 0 || pass_frame(at, manifest, &delta->frame));
    }
    return record->type != RECORD_ENTRY || pass_entry(at, manifest, &record->entry);
}

static bool is_at_end(const struct index_position *at, const struct manifest *manifest)
{
    return (at->entries > 0 || manifest->summary.kind == BACKUP_STREAM) &&
           at->stream == manifest->stream_size &&
           at->object == manifest_count(manifest, manifest_data_series(manifest));
}

static int read_record(struct series_reader *reader, struct bytes *body, struct record *record,
                       struct failure *why)
{
    body->size = 0;
    int error = series_read(reader, RECORD_HEAD_SIZE, body, why);
    if (error)
        return error;
    uint32_t size = record_body_size(body->data);
    if (size > RECORD_MAX_SIZE)
        return series_is_damaged(reader, "a record is too long", why);
    body->size = 0;
    error = series_read(reader, size, body, why);
    if (!error && !record_decode(bytes_slice(body), record))
        return series_is_damaged(reader, "a record is invalid, or its path leaves the tree", why);
    return error;
}

int index_next(struct index_reader *reader, struct record *record, struct failure *why)
{
    struct series_reader *series = &reader->series;
    if (series_has_ended(series))
        return is_at_end(&reader->at, series->manifest)
                   ? 0
                   : series_is_damaged(series, "it does not cover the data", why);
    *record = (struct record){0};
    int error = read_record(series, &reader->body, record, why);
    if (!error && !pass(&reader->at, series->manifest, record))
        return series_is_damaged(series, "its records contradict each other", why);
    return error ? error : 1;
}

void index_reader_free(struct index_reader *reader)
{
    series_reader_free(&reader->series);
    bytes_free(&reader->body);
}

static int visit_stream_entry(const struct manifest *manifest, record_visitor *visit, void *context,
                              struct failure *why)
{
    AUTO_BYTES struct bytes extents = {0};
    if (manifest->stream_size > 0)
        extent_add(&extents, (struct extent){0, manifest->stream_size});
    struct timespec time = clock_split(manifest->summary.finished);
    struct record record = {.type = RECORD_ENTRY,
                            .entry = {.path = STREAM_FILE_NAME,
                                      .target = "",
                                      .mode = S_IFREG | S_IRUSR | S_IWUSR,
                                      .uid = geteuid(),
                                      .gid = getegid(),
                                      .mtime = time,
                                      .atime = time,
                                      .size = manifest->stream_size,
                                      .extents = bytes_slice(&extents)}};
    return extents.failed ? out_of_memory(why) : visit(context, &record, why);
}

int index_read(struct store *store, const struct manifest *manifest, record_visitor *visit,
               void *context, struct failure *why)
{
    struct index_reader reader = {{store, manifest, SERIES_INDEX}};
    bool is_stream = manifest->summary.kind == BACKUP_STREAM;
    int error = is_stream ? visit_stream_entry(manifest, visit, context, why) : 0;
    struct record record;
    while (!error && (error = index_next(&reader, &record, why)) > 0)
        error = visit(context, &record, why);
    index_reader_free(&reader);
    return error;
}

bool note_report(const struct note *note)
{
    bool lacks_data = note->kind == NOTE_UNREADABLE;
    if (lacks_data)
        message_warning("%s could not be read when the backup was taken (%s): it is missing, or "
                        "has zeros for some of its data",
                        path_shown(note->path), note->reason);
    else
        message_warning("when the backup was taken, %s %s", path_shown(note->path), note->reason);
    return lacks_data;
}
