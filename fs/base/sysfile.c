#include "base/sysfile.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>

#include "base/cleanup.h"
#include "base/units.h"

PRINTF_LIKE(3, 0) static int read_text(char *text, size_t size, const char *format, va_list values)
{
    char path[PATH_MAX];
    text[0] = '\0';
    if (vsnprintf(path, sizeof(path), format, values) >= (int)sizeof(path))
        return -ENAMETOOLONG;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    if (length < 0)
        return -errno;
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    text[length] = '\0';
    return 0;
}

int sysfile_text(char *text, size_t size, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int error = read_text(text, size, format, values);
    va_end(values);
    return error;
}

uint64_t sysfile_number(uint64_t fallback, const char *format, ...)
{
    char text[32];
    uint64_t number;
    va_list values;
    va_start(values, format);
    int error = read_text(text, sizeof(text), format, values);
    va_end(values);
    return error || parse_count(text, &number) ? fallback : number;
}
