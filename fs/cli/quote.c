#include "cli/quote.h"

#include <limits.h>

#include "base/message.h"

enum {
    ESCAPED_MAX = 4 * PATH_MAX
};

void print_escaped(const char *text, FILE *out)
{
    char escaped[ESCAPED_MAX];
    fputs(message_escape(text, escaped, sizeof(escaped)), out);
}

void print_quoted(const char *text, FILE *out)
{
    char escaped[ESCAPED_MAX];
    fputc('"', out);
    for (const char *at = message_escape(text, escaped, sizeof(escaped)); *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', out);
        fputc(*at, out);
    }
    fputc('"', out);
}
