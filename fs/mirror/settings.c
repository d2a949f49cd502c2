#include "mirror/settings.h"

#include "base/clock.h"

#define FIELD(name) offsetof(struct mirror_settings, name)

const struct option_spec mirror_options[] = {
    {"reads", OPTION_CHOICE, FIELD(reads), "auto|direct|window",
     "who reads through a window of cached pages (default: auto)"},
    {"attr_timeout", OPTION_DURATION, FIELD(attr_timeout), "TIME",
     "how old a settled file's attributes may be (default: 10ms)", 0, 86400 * SECOND},
    {"allow_other", OPTION_FLAG, FIELD(allow_other), NULL,
     "let other users read what they may read in the source"},
    {"one_file_system", OPTION_FLAG, FIELD(one_file_system), NULL,
     "show nested mounts and subvolumes as empty directories"},
    {"audit", OPTION_TEXT, FIELD(audit), "FILE",
     "log each file that is read, with its SHA-256; implies strict"},
    {"shared_mmap", OPTION_FLAG, FIELD(shared_mmap), NULL,
     "allow shared mappings, for a source that stands still"},
    {"noexec", OPTION_FLAG, FIELD(noexec), NULL, "let no program be run from the mirror"},
    /* True of every mirror. */
    {"ro", OPTION_IGNORED},
    {"nosuid", OPTION_IGNORED},
    {"nodev", OPTION_IGNORED},
    {"noatime", OPTION_IGNORED},
    {0},
};

struct mirror_settings mirror_default_settings(void)
{
    return (struct mirror_settings){.attr_timeout = 10 * MILLISECOND, .guess = true};
}
