#include "archive/push/data_writer.h"

#include <stdlib.h>
#include <string.h>

#include "archive/conveyor.h"

struct part {
    struct store_upload *upload;
    unsigned index;
    size_t size;
    bool is_last; /* then it owns the upload */
};

struct data_writer {
    struct task *task;
    struct push_budget budget;
    struct manifest *manifest;
    enum series series;
    struct conveyor *conveyor;
    struct buffers buffers;

    /* The object that is being filled, if `upload` is not NULL. Its part is never sent before more
     * bytes come, so that there always is a last one. */
    struct store_upload *upload;
    struct sha256 sum;
    uint64_t size;
    unsigned slot;

    struct part parts[];
};

static int upload_part(void *context, unsigned slot, unsigned worker, struct failure *why)
{
    (void)worker;
    struct data_writer *writer = context;
    const struct part *part = &writer->parts[slot];
    return store_upload_part(part->upload, part->index, buffer_at(writer->buffers, slot),
                             part->size, why);
}

static int complete_object(void *context, unsigned slot, struct failure *why)
{
    struct part *part = &((struct data_writer *)context)->parts[slot];
    if (!part->is_last)
        return 0;
    part->is_last = false;
    return store_upload_complete(part->upload, why);
}

static void abort_object(void *context, unsigned slot)
{
    const struct part *part = &((struct data_writer *)context)->parts[slot];
    if (part->is_last)
        store_upload_abort(part->upload);
}

int data_writer_start(struct task *task, const struct push_budget *budget,
                      struct manifest *manifest, struct data_writer **started, struct failure *why)
{
    struct data_writer *writer = calloc(1, sizeof(*writer) + budget->parts * sizeof(struct part));
    if (!writer)
        return out_of_memory(why);
    *writer = (struct data_writer){.task = task,
                                   .budget = *budget,
                                   .manifest = manifest,
                                   .series = manifest_data_series(manifest)};
    struct conveyor_plan plan = {.name = "upload",
                                 .slots = budget->parts,
                                 .workers = budget->uploads,
                                 .context = writer,
                                 .work = upload_part,
                                 .finish = complete_object,
                                 .release = abort_object};
    int error = task_reserve(task, budget->parts, budget->part_size, &writer->buffers, why);
    if (!error)
        error = conveyor_start(task, &plan, &writer->conveyor, why);
    if (error)
        free(writer);
    else
        *started = writer;
    return error;
}

static void begin_part(struct data_writer *writer, unsigned index)
{
    writer->slot = conveyor_next(writer->conveyor);
    writer->parts[writer->slot] = (struct part){.upload = writer->upload, .index = index};
}

static int begin_object(struct data_writer *writer, struct failure *why)
{
    struct key key = key_in_series(&writer->manifest->summary.push, writer->series,
                                   manifest_count(writer->manifest, writer->series));
    struct store_upload *upload;
    int error =
        store_upload_begin(writer->task->store, key.text, writer->budget.part_size, &upload, why);
    if (error)
        return error;
    writer->upload = upload;
    writer->size = 0;
    begin_part(writer, 0);
    return 0;
}

static int end_object(struct data_writer *writer, struct failure *why)
{
    struct object_sum sum = {writer->size, sha256_end(&writer->sum)};
    int error = manifest_add(writer->manifest, writer->series, &sum, why);
    task_fail(writer->task, error, why); /* an object that is not recorded must not be completed */
    writer->parts[writer->slot].is_last = true;
    writer->upload = NULL;
    conveyor_send(writer->conveyor);
    return error;
}

static void fill_parts(struct data_writer *writer, struct slice frame)
{
    while (frame.size > 0) {
        struct part *part = &writer->parts[writer->slot];
        if (part->size == writer->budget.part_size) {
            unsigned next_index = part->index + 1;
            conveyor_send(writer->conveyor);
            begin_part(writer, next_index);
            continue;
        }
        struct slice piece =
            slice_take(&frame, min_u64(frame.size, writer->budget.part_size - part->size));
        sha256_add(&writer->sum, piece);
        memcpy(buffer_at(writer->buffers, writer->slot) + part->size, piece.data, piece.size);
        part->size += piece.size;
        writer->size += piece.size;
    }
}

int data_writer_add(struct data_writer *writer, struct slice frame, struct frame_place *place,
                    struct failure *why)
{
    int error = 0;
    if (writer->upload && writer->size + frame.size > writer->budget.object_size)
        error = end_object(writer, why);
    if (!error && !writer->upload)
        error = begin_object(writer, why);
    if (error)
        return error;
    place->object = (uint32_t)manifest_count(writer->manifest, writer->series);
    place->offset = writer->size;
    place->stored_size = (uint32_t)frame.size;
    fill_parts(writer, frame);
    return 0;
}

void data_writer_end(struct data_writer *writer)
{
    if (!writer)
        return;
    struct failure why;
    if (writer->upload)
        end_object(writer, &why);
    conveyor_stop(writer->conveyor);
    free(writer);
}
