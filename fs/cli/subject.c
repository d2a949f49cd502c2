#include "cli/subject.h"

#include <string.h>

#include "base/cleanup.h"

int subject_open(const char *path, struct subject *subject, struct failure *why)
{
    struct stat attributes;
    *subject = (struct subject){0};
    AUTO_FREE char *folder = realpath(path, NULL);
    if (!folder || stat(folder, &attributes))
        return failure_set(why, -errno, "cannot look at %s: %m", path);
    char *slash =
        S_ISDIR(attributes.st_mode) || S_ISBLK(attributes.st_mode) ? NULL : strrchr(folder, '/');
    AUTO_FREE char *name = strdup(slash ? slash + 1 : "");
    if (!name)
        return failure_set(why, -ENOMEM, "cannot look at %s: out of memory", path);
    if (slash)
        slash[1] = '\0';
    int error = source_open_any(folder, false, &subject->source, why);
    if (!error)
        subject->name = take_pointer(&name);
    return error;
}

void subject_close(struct subject *subject)
{
    source_close(subject->source);
    free(subject->name);
}
