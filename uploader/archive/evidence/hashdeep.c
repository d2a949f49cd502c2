#include "archive/evidence/hashdeep.h"

#include <inttypes.h>

/* With its newline. hashdeep 4.4 takes the rest of a longer line for another one. */
#define LONGEST_LINE 2047

const char *hashdeep_print(const struct file_hash *file, struct bytes *out)
{
    size_t length = strlen(file->path);
    if (strchr(file->path, '\n'))
        return "its path has a newline";
    if (length > 0 && file->path[length - 1] == '\r')
        return "its name ends in a carriage return";
    size_t start = out->size;
    bytes_print(out, "%" PRIu64 ",%s,./%s\n", file->size, file->sha256.text, file->path);
    if (out->size - start <= LONGEST_LINE)
        return NULL;
    out->size = start;
    return "its path is too long for hashdeep";
}
