#include "archive/evidence/text_writer.h"

#include "archive/task.h"
#include "base/cleanup.h"

static int send_part(struct text_writer *writer, struct failure *why)
{
    if (writer->parts_sent == STORE_MAX_PARTS)
        return failure_set(why, -EFBIG,
                           "%s/%s needs more than %d parts; raise --part-size, or capture the tree "
                           "in pieces",
                           store_address(writer->store), writer->key.text, STORE_MAX_PARTS);
    if (!writer->upload) {
        struct store_upload *upload;
        int error =
            store_upload_begin(writer->store, writer->key.text, writer->part_size, &upload, why);
        if (error)
            return error;
        writer->upload = upload;
    }
    size_t size = writer->part.size;
    writer->part.size = 0;
    return store_upload_part(writer->upload, writer->parts_sent++, writer->part.data, size, why);
}

int text_write(struct text_writer *writer, struct bytes *text, struct failure *why)
{
    if (text->failed)
        return out_of_memory(why);
    struct slice rest = bytes_slice(text);
    text->size = 0;
    sha256_add(&writer->sum, rest);
    writer->size += rest.size;
    while (rest.size > 0) {
        int error = writer->part.size == writer->part_size ? send_part(writer, why) : 0;
        if (error)
            return error;
        struct slice piece =
            slice_take(&rest, min_u64(rest.size, writer->part_size - writer->part.size));
        bytes_add(&writer->part, piece.data, piece.size);
    }
    return writer->part.failed ? out_of_memory(why) : 0;
}

int text_writer_finish(struct text_writer *writer, struct object_sum *sum, struct failure *why)
{
    *sum = (struct object_sum){writer->size, sha256_end(&writer->sum)};
    if (!writer->upload)
        return store_put(writer->store, writer->key.text, writer->part.data, writer->part.size,
                         STORE_REPLACE, why);
    int error = send_part(writer, why);
    if (error)
        return error;
    struct store_upload *upload = writer->upload;
    writer->upload = NULL;
    return store_upload_complete(upload, why);
}

void text_writer_free(struct text_writer *writer)
{
    store_upload_abort(writer->upload);
    bytes_free(&writer->part);
}
