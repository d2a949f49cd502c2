#include "engine/settings.h"

#include <errno.h>

#include "base/arith.h"
#include "engine/pool.h"

#define FIELD(name) offsetof(struct engine_settings, name)

const struct option_spec engine_options[] = {
    {"read_size", OPTION_SIZE, FIELD(read_size), "SIZE",
     "one read from the drives (default: 1M per drive)", 4 * KIB, 256 * MIB},
    {"depth", OPTION_COUNT, FIELD(depth), "N", "reads in flight for each stream (default: 4)", 1,
     64},
    {"readers", OPTION_COUNT, FIELD(readers), "N",
     "streams with full read-ahead at once (default: by CPUs)", 1, 1024},
    {"memory", OPTION_SIZE, FIELD(memory), "SIZE",
     "budget for all buffers (default: 5% of RAM, at least 64M)", POOL_SLAB, 1024 * GIB},
    {"hugepages", OPTION_CHOICE, FIELD(huge_pages), "thp|hugetlb|off",
     "what backs the buffers (default: thp)"},
    {"strict", OPTION_FLAG, FIELD(strict), NULL,
     "fail rather than use the page cache or move access times"},
    {"io", OPTION_CHOICE, FIELD(io), "direct|buffered",
     "buffered is plain cached reading (default: direct)"},
    {"tuning", OPTION_CHOICE, FIELD(tuning), "on|off",
     "off ignores the drives and guesses little (default: on)"},
    {0},
};

int engine_settings_check(const struct engine_settings *settings, struct failure *why)
{
    if (settings->strict && settings->io == IO_BUFFERED)
        return failure_set(why, -EINVAL,
                           "strict forbids the cached reading that io=buffered asks for; "
                           "leave one of them out");
    if (settings->read_size % (4 * KIB))
        return failure_set(why, -EINVAL, "read_size must be a multiple of 4K, such as 128K or 4M");
    return 0;
}
