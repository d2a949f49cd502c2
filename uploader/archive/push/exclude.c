#include "archive/push/exclude.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "archive/format/entry.h"
#include "base/text.h"

bool exclude_matches(const char *pattern, const char *root, const char *path, bool is_directory)
{
    char trimmed[PATH_MAX];
    size_t length = strlen(pattern);
    if (length > 0 && pattern[length - 1] == '/') {
        if (!is_directory)
            return false;
        snprintf(trimmed, sizeof(trimmed), "%.*s", (int)length - 1, pattern);
        pattern = trimmed;
    }
    if (!strchr(pattern, '/'))
        return fnmatch(pattern, path_name(path), 0) == 0;
    const char *beneath = pattern[0] == '/' ? path_beneath(pattern, root) : NULL;
    if (beneath && *beneath)
        return fnmatch(beneath, path, FNM_PATHNAME) == 0;
    if (text_starts_with(pattern, "./"))
        pattern++;
    return fnmatch(pattern + (pattern[0] == '/'), path, FNM_PATHNAME) == 0;
}
