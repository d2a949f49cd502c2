#include "postgres/backup_manifest.h"

#include <inttypes.h>
#include <time.h>

#include "archive/task.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "postgres/label.h"

#define OPENING "{ \"PostgreSQL-Backup-Manifest-Version\": 1,\n\"Files\": ["
#define RANGE_FORMAT                                                                               \
    "\n],\n\"WAL-Ranges\": [\n{ \"Timeline\": %u, \"Start-LSN\": \"%s\", \"End-LSN\": \"%s\" "     \
    "}\n],\n"
/* The last line holds the SHA-256 of all before it. */
#define SEAL_START "\"Manifest-Checksum\": \""
#define SEAL_END "\"}\n"

#define PART_SIZE (64 * KIB)
#define LATEST_MTIME INT64_C(253402300799) /* the last with a year of four digits */

static bool is_plain(const char *path)
{
    for (; *path; path++) {
        if (*path < ' ' || *path > '~' || *path == '"' || *path == '\\')
            return false;
    }
    return true;
}

static void print_path(struct bytes *text, const char *path)
{
    if (is_plain(path)) {
        bytes_print(text, "{ \"Path\": \"%s\"", path);
        return;
    }
    bytes_print(text, "{ \"Encoded-Path\": \"");
    for (; *path; path++)
        bytes_print(text, "%02x", (unsigned char)*path);
    bytes_print(text, "\"");
}

static int64_t printable_mtime(int64_t mtime)
{
    return mtime < 0 ? 0 : (int64_t)min_u64(mtime, LATEST_MTIME);
}

static void print_file(struct bytes *text, const struct listed_file *file)
{
    time_t mtime = printable_mtime(file->mtime);
    struct tm fields;
    char date[32];
    strftime(date, sizeof(date), "%F %T", gmtime_r(&mtime, &fields));
    char crc[2 * sizeof(file->crc) + 1];
    hex_encode(&file->crc, sizeof(file->crc), crc); /* in this machine's byte order */
    print_path(text, file->path);
    bytes_print(text,
                ", \"Size\": %" PRIu64 ", \"Last-Modified\": \"%s GMT\", "
                "\"Checksum-Algorithm\": \"CRC32C\", \"Checksum\": \"%s\" }",
                file->size, date, crc);
}

static const char *separator(bool is_first)
{
    return is_first ? "\n" : ",\n";
}

int file_list_add(struct file_list *list, const struct listed_file *file, struct failure *why)
{
    if (list->packed.size > FILE_LIST_MAX_BYTES)
        return failure_set(why, -E2BIG,
                           "the cluster has more files than a backup_manifest can list, which is "
                           "about 20 million; use `quietfs-s3 postgres` around another tool");
    AUTO_BYTES struct bytes line = {0};
    print_file(&line, file);
    list->text_size += strlen(separator(list->packed.size == 0)) + line.size;

    size_t shared = 0;
    while (shared < list->last_path.size &&
           list->last_path.data[shared] == (uint8_t)file->path[shared])
        shared++;
    int64_t mtime = printable_mtime(file->mtime);
    bytes_add_number(&list->packed, shared);
    bytes_add_blob(&list->packed, slice_of_text(file->path + shared));
    bytes_add_number(&list->packed, file->size);
    bytes_add_number(&list->packed, mtime ^ list->last_mtime);
    bytes_add(&list->packed, &file->crc, sizeof(file->crc));
    list->last_mtime = mtime;
    list->last_path.size = shared;
    bytes_add(&list->last_path, file->path + shared, strlen(file->path + shared));
    return line.failed || list->packed.failed || list->last_path.failed ? out_of_memory(why) : 0;
}

/* `path` and `file` hold the file before. */
static bool unpack_file(struct slice *packed, struct bytes *path, struct listed_file *file)
{
    path->size = slice_take_number(packed, path->size);
    struct slice rest = slice_take_blob(packed);
    bytes_print(path, "%.*s", (int)rest.size, (const char *)rest.data);
    file->path = (const char *)path->data;
    file->size = slice_take_number(packed, UINT64_MAX);
    file->mtime ^= (int64_t)slice_take_number(packed, INT64_MAX);
    memcpy(&file->crc, slice_take(packed, sizeof(file->crc)).data, sizeof(file->crc));
    return !path->failed;
}

void file_list_free(struct file_list *list)
{
    bytes_free(&list->packed);
    bytes_free(&list->last_path);
}

struct range_text {
    char text[sizeof(RANGE_FORMAT) + 3 * sizeof(struct lsn_text)];
};

static struct range_text format_range(struct wal_range range)
{
    struct range_text formatted;
    snprintf(formatted.text, sizeof(formatted.text), RANGE_FORMAT, range.timeline,
             lsn_format(range.start).text, lsn_format(range.stop).text);
    return formatted;
}

struct manifest_text manifest_text_begin(const struct file_list *list, struct wal_range range)
{
    return (struct manifest_text){.size = strlen(OPENING SEAL_START SEAL_END) + list->text_size +
                                          strlen(format_range(range).text) + SHA256_DIGITS,
                                  .range = range,
                                  .unread = bytes_slice(&list->packed)};
}

static bool print_files(struct manifest_text *text)
{
    if (!text->is_started)
        bytes_print(&text->part, OPENING);
    while (text->unread.size > 0 && text->part.size < PART_SIZE) {
        if (!unpack_file(&text->unread, &text->path, &text->file))
            return false;
        bytes_print(&text->part, "%s", separator(!text->is_started));
        print_file(&text->part, &text->file);
        text->is_started = true;
    }
    text->is_listed = text->unread.size == 0;
    if (text->is_listed)
        bytes_print(&text->part, "%s", format_range(text->range).text);
    sha256_add(&text->sum, bytes_slice(&text->part));
    return true;
}

static bool print_seal(struct manifest_text *text)
{
    struct sha256_text digest = sha256_end(&text->sum);
    bytes_print(&text->part, SEAL_START "%s" SEAL_END, digest.text);
    return *digest.text;
}

int manifest_text_next(void *context, struct slice *part, struct failure *why)
{
    struct manifest_text *text = context;
    text->part.size = 0;
    bool is_printed = text->is_listed ? print_seal(text) : print_files(text);
    *part = bytes_slice(&text->part);
    return is_printed && !text->part.failed ? 0 : out_of_memory(why);
}

void manifest_text_free(struct manifest_text *text)
{
    bytes_free(&text->path);
    bytes_free(&text->part);
    sha256_end(&text->sum);
}

int backup_manifest_amend(FILE *from, FILE *to, const struct listed_file *file)
{
    AUTO_BYTES struct bytes key = {0};
    AUTO_BYTES struct bytes amended = {0};
    print_path(&key, file->path);
    print_file(&amended, file);
    if (key.failed)
        return -ENOMEM;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    struct sha256 sum = {0};
    bool is_listed = false;
    while (getline(&line, &capacity, from) > 0 && !text_starts_with(line, SEAL_START)) {
        struct slice text = slice_of_text(line);
        const char *closing = strrchr(line, '}');
        if (closing && text_starts_with(line, (const char *)key.data)) {
            bytes_print(&amended, "%s", closing + 1);
            text = bytes_slice(&amended);
            is_listed = true;
        }
        sha256_add(&sum, text);
        fwrite(text.data, 1, text.size, to);
    }
    struct sha256_text digest = sha256_end(&sum);
    if (ferror(from) || fprintf(to, SEAL_START "%s" SEAL_END, digest.text) < 0 || fflush(to) != 0)
        return -errno;
    if (ferror(to))
        return -EIO;
    return amended.failed || !*digest.text ? -ENOMEM : is_listed ? 0 : -EBADMSG;
}
