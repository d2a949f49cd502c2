#include "store/s3/timestamp.h"

#include "base/clock.h"
#include "base/text.h"

bool timestamp_parse(const char *text, int64_t *time)
{
    struct tm fields = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &fields);
    if (!rest || (*rest != 'T' && *rest != ' ') || !(rest = strptime(rest + 1, "%T", &fields)))
        return false;
    if (*rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (*rest && !text_equal(rest, "UTC") && (!(rest = strptime(rest, "%z", &fields)) || *rest))
        return false;
    long offset = fields.tm_gmtoff;
    *time = clock_join(timegm(&fields) - offset, 0);
    return true;
}
