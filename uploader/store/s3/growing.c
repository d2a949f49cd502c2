#include "store/s3/growing.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "base/cleanup.h"

void string_add(struct string *string, const void *data, size_t size)
{
    if (!string->failed && string->size + size >= string->capacity) {
        size_t capacity = 2 * string->size + size + 64;
        char *grown = realloc(string->data, capacity);
        string->failed = !grown;
        if (grown) {
            string->data = grown;
            string->capacity = capacity;
        }
    }
    if (string->failed)
        return;
    memcpy(string->data + string->size, data, size);
    string->size += size;
    string->data[string->size] = '\0';
}

void string_print(struct string *string, const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0) {
        string->failed = true;
        return;
    }
    string_add(string, text, length);
    free(text);
}

static bool is_unreserved(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           strchr("-._~", c);
}

static void encode(struct string *string, const char *text, bool keep_slashes)
{
    for (; *text; text++) {
        if (is_unreserved(*text) || (keep_slashes && *text == '/'))
            string_add(string, text, 1);
        else
            string_print(string, "%%%02X", (unsigned char)*text);
    }
}

void string_add_encoded(struct string *string, const char *text)
{
    encode(string, text, false);
}

void string_add_path(struct string *string, const char *text)
{
    encode(string, text, true);
}

void string_add_parameter(struct string *string, const char *name, const char *value)
{
    string_print(string, "%s%s=", string->size ? "&" : "", name);
    string_add_encoded(string, value);
}

int string_add_file(struct string *string, const char *path, size_t limit)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (;;) {
        char block[4096];
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block)));
        if (got < 0)
            return -errno;
        string_add(string, block, got);
        if (string->failed)
            return -ENOMEM;
        if (string->size > limit)
            return -EFBIG;
        if (got == 0)
            return 0;
    }
}

const char *string_text(const struct string *string)
{
    return string->data ? string->data : "";
}

void string_free(struct string *string)
{
    if (string->data)
        explicit_bzero(string->data, string->size);
    free(string->data);
    *string = (struct string){0};
}
