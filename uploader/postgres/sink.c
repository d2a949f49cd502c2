#include "postgres/sink.h"

static int give_all(void *contents, struct slice *part, struct failure *why)
{
    (void)why;
    *part = *(const struct slice *)contents;
    return 0;
}

int sink_add_file(const struct sink *sink, const char *path, struct slice contents,
                  struct failure *why)
{
    return sink->add(sink->context, path, contents.size, (struct feed){&contents, give_all}, why);
}
