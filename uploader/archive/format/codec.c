#include "archive/format/codec.h"

#include <errno.h>
#include <lz4frame.h>

/* Its header, one byte and its checksum. */
#define LAST_BLOCK_SIZE 9

/* Checksums are of the compressed blocks: one of the contents adds a third to the CPU time of a
 * database's backup, and the page hashes cover those. */
static const LZ4F_preferences_t preferences = {
    .frameInfo = {.blockSizeID = LZ4F_max64KB,
                  .blockMode = LZ4F_blockIndependent,
                  .blockChecksumFlag = LZ4F_blockChecksumEnabled},
};

size_t codec_bound(size_t size)
{
    return LZ4F_HEADER_SIZE_MAX + LZ4F_compressBound(size, &preferences) + LAST_BLOCK_SIZE;
}

static void advance(struct codec *codec, size_t result)
{
    if (LZ4F_isError(result))
        codec->failed = true;
    else
        codec->size += result;
}

void codec_begin(struct codec *codec, void *out, size_t capacity)
{
    codec->out = out;
    codec->capacity = capacity;
    codec->size = 0;
    codec->failed = !codec->compressor &&
                    LZ4F_isError(LZ4F_createCompressionContext(&codec->compressor, LZ4F_VERSION));
    if (!codec->failed)
        advance(codec, LZ4F_compressBegin(codec->compressor, out, capacity, &preferences));
}

void codec_add(struct codec *codec, struct slice data)
{
    if (!codec->failed)
        advance(codec,
                LZ4F_compressUpdate(codec->compressor, codec->out + codec->size,
                                    codec->capacity - codec->size, data.data, data.size, NULL));
}

/* The last byte gets a block of its own. lz4 1.9.4 reads four bytes too many after a checksummed
 * block that barely shrank, and if that block ends a frame, it loses the next frame. */
ssize_t codec_end(struct codec *codec, struct slice last)
{
    codec_add(codec, slice_take(&last, last.size - (last.size > 0)));
    if (!codec->failed)
        advance(codec, LZ4F_flush(codec->compressor, codec->out + codec->size,
                                  codec->capacity - codec->size, NULL));
    codec_add(codec, last);
    if (!codec->failed)
        advance(codec, LZ4F_compressEnd(codec->compressor, codec->out + codec->size,
                                        codec->capacity - codec->size, NULL));
    return codec->failed ? -ENOMEM : (ssize_t)codec->size;
}

ssize_t codec_expand(struct codec *codec, struct slice frame, void *out, size_t capacity)
{
    if (!codec->expander &&
        LZ4F_isError(LZ4F_createDecompressionContext(&codec->expander, LZ4F_VERSION)))
        return -ENOMEM;
    LZ4F_resetDecompressionContext(codec->expander);
    size_t produced = capacity;
    size_t consumed = frame.size;
    size_t missing = LZ4F_decompress(codec->expander, out, &produced, frame.data, &consumed, NULL);
    if (LZ4F_isError(missing) && strstr(LZ4F_getErrorName(missing), "allocation"))
        return -ENOMEM;
    return missing == 0 && consumed == frame.size ? (ssize_t)produced : -EBADMSG;
}

void codec_free(struct codec *codec)
{
    LZ4F_freeCompressionContext(codec->compressor);
    LZ4F_freeDecompressionContext(codec->expander);
    *codec = (struct codec){0};
}
