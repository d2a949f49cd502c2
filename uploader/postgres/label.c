#include "postgres/label.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

struct lsn_text lsn_format(uint64_t lsn)
{
    struct lsn_text formatted;
    snprintf(formatted.text, sizeof(formatted.text), "%X/%X", (unsigned)(lsn >> 32), (unsigned)lsn);
    return formatted;
}

static bool take_half(const char **text, uint64_t *half)
{
    size_t digits = strspn(*text, "0123456789ABCDEF");
    *half = strtoull(*text, NULL, 16);
    *text += digits;
    return digits >= 1 && digits <= 8 && *half <= UINT32_MAX;
}

bool lsn_parse(const char *text, uint64_t *lsn)
{
    uint64_t high;
    uint64_t low;
    if (!take_half(&text, &high) || *text++ != '/' || !take_half(&text, &low))
        return false;
    *lsn = high << 32 | low;
    return true;
}

/* What follows `key` on the first line that starts with it, or "". */
static const char *value_of(const char *text, const char *key)
{
    while (!text_starts_with(text, key)) {
        text = strchr(text, '\n');
        if (!text)
            return "";
        text++;
    }
    return text + strlen(key);
}

bool label_parse(const char *text, struct label *label)
{
    unsigned long long timeline = strtoull(value_of(text, "START TIMELINE: "), NULL, 10);
    label->timeline = (uint32_t)timeline;
    return timeline >= 1 && timeline <= UINT32_MAX &&
           lsn_parse(value_of(text, "START WAL LOCATION: "), &label->start) &&
           lsn_parse(value_of(text, "CHECKPOINT LOCATION: "), &label->checkpoint);
}
