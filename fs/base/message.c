#include "base/message.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#include "base/text.h"

enum {
    TEXT_MAX = 8192, /* two paths of PATH_MAX */
    TAIL_KEPT = 512, /* of a longer line: its end holds the cause */
};

/* Process-wide, like the stderr and syslog that it stands for. */
static struct {
    const char *program;
    atomic_bool syslog;
} sink = {.program = "quietfs"};

void message_init(const char *program)
{
    sink.program = program;
}

void message_use_syslog(void)
{
    openlog(sink.program, LOG_PID | LOG_NDELAY, LOG_DAEMON);
    atomic_store(&sink.syslog, true);
}

static bool starts_with_control(const unsigned char *text)
{
    return text[0] < 0x20 || text[0] == 0x7f || (text[0] == 0xc2 && text[1] < 0xa0);
}

char *message_escape(const char *text, char *out, size_t size)
{
    size_t used = 0;
    while (*text) {
        size_t length = text_utf8_length(text);
        bool plain = length > 0 && !starts_with_control((const unsigned char *)text);
        if (used + (plain ? length : 4) >= size)
            break;
        if (plain) {
            memcpy(out + used, text, length);
            used += length;
            text += length;
        } else {
            used += (size_t)snprintf(out + used, size - used, "\\x%02x", (unsigned char)*text++);
        }
    }
    out[used] = '\0';
    return out;
}

PRINTF_LIKE(2, 0) static void format_to_fit(char text[TEXT_MAX], const char *format, va_list values)
{
    va_list again;
    va_copy(again, values);
    char *whole = NULL;
    int length = vsnprintf(text, TEXT_MAX, format, values);
    if (length >= TEXT_MAX && vasprintf(&whole, format, again) == length) {
        snprintf(text + TEXT_MAX - TAIL_KEPT - 4, TAIL_KEPT + 4, "...%s",
                 whole + length - TAIL_KEPT);
        free(whole);
    }
    va_end(again);
}

PRINTF_LIKE(2, 0) static void say(int priority, const char *format, va_list values)
{
    int saved = errno;
    char text[TEXT_MAX];
    char line[4 * TEXT_MAX];
    format_to_fit(text, format, values);
    message_escape(text, line, sizeof(line));
    const char *label = priority == LOG_WARNING ? "warning: " : "";
    if (atomic_load(&sink.syslog))
        syslog(priority, "%s%s", label, line);
    else
        fprintf(stderr, "%s: %s%s\n", sink.program, label, line);
    errno = saved;
}

#define SAY(priority, format)                                                                      \
    do {                                                                                           \
        va_list values;                                                                            \
        va_start(values, format);                                                                  \
        say(priority, format, values);                                                             \
        va_end(values);                                                                            \
    } while (0)

void message_error(const char *format, ...)
{
    SAY(LOG_ERR, format);
}

void message_warning(const char *format, ...)
{
    SAY(LOG_WARNING, format);
}

void message_notice(const char *format, ...)
{
    SAY(LOG_NOTICE, format);
}

void message_warning_once(atomic_bool *said, const char *format, ...)
{
    if (!atomic_load(said) && !atomic_exchange(said, true))
        SAY(LOG_WARNING, format);
}
