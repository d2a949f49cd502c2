#include "mirror/audit/record.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

/* Returns whether the text is valid UTF-8. Each byte that is not becomes U+FFFD. */
static bool print_text(const char *name, const char *text, FILE *out)
{
    bool valid = true;
    fprintf(out, ",\"%s\":%s", name, text ? "\"" : "null");
    for (size_t length; text && *text; text += length ? length : 1) {
        unsigned char first = *text;
        length = text_utf8_length(text);
        valid &= length > 0;
        if (length == 0)
            fputs("\\ufffd", out);
        else if (first < ' ' || first == 0x7f)
            fprintf(out, "\\u%04x", first);
        else if (first == 0xc2 && (unsigned char)text[1] < 0xa0) /* the C1 controls */
            fprintf(out, "\\u%04x", (unsigned char)text[1]);
        else if (text_starts_with(text, "\xe2\x80\xa8") || text_starts_with(text, "\xe2\x80\xa9"))
            fprintf(out, "\\u20%02x", (unsigned char)text[2] - 0x80); /* some split lines there */
        else
            fprintf(out, "%s%.*s", first == '"' || first == '\\' ? "\\" : "", (int)length, text);
    }
    fputs(text ? "\"" : "", out);
    return valid;
}

static void print_path(const char *path, FILE *out)
{
    if (print_text("path", path, out))
        return;
    fputs(",\"path_hex\":\"", out);
    for (; *path; path++)
        fprintf(out, "%02x", (unsigned char)*path);
    fputc('"', out);
}

/* Not gmtime_r, which reads /etc/localtime: under `run`, that may be in the daemon's own mirror. */
static void print_time(const char *name, int64_t time, FILE *out)
{
    enum {
        DAY = 86400,
        DAYS_IN_400_YEARS = 146097,
        DAYS_BEFORE_1970 = 719468, /* since March of the year 0, so that a leap day ends a year */
    };
    int64_t seconds = time / SECOND;
    int days = (int)(seconds / DAY) + DAYS_BEFORE_1970;
    int in_era = days % DAYS_IN_400_YEARS;
    int year = (in_era - in_era / 1460 + in_era / 36524 - in_era / (DAYS_IN_400_YEARS - 1)) / 365;
    int day = in_era - (365 * year + year / 4 - year / 100);
    int month = (5 * day + 2) / 153;
    int second = (int)(seconds % DAY);
    fprintf(out, "\"%s\":\"%04d-%02d-%02dT%02d:%02d:%02d.%06dZ\"", name,
            days / DAYS_IN_400_YEARS * 400 + year + (month >= 10), (month + 2) % 12 + 1,
            day - (153 * month + 2) / 5 + 1, second / 3600, second / 60 % 60, second % 60,
            (int)(time % SECOND / MICROSECOND));
}

void record_print(const struct record *record, FILE *out)
{
    fputc('{', out);
    print_time("opened", record->opened, out);
    fputc(',', out);
    print_time("closed", record->closed, out);
    print_path(record->path, out);
    print_text("process", *record->process ? record->process : NULL, out);
    fprintf(out, ",\"pid\":%d", record->pid);
    print_text("user", record->user, out);
    fprintf(out,
            ",\"uid\":%u,\"size\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"zeroed\":%" PRIu64
            ",\"errors\":%" PRIu64 ",\"changed\":%s",
            record->uid, record->size, record->bytes, record->zeroed, record->errors,
            record->changed ? "true" : "false");
    print_text("sha256", record->sha256, out);
    fputs("}\n", out);
}
