#include "control/settings.h"

#define FIELD(name) offsetof(struct process_settings, name)

const struct option_spec process_options[] = {
    {"cpu_weight", OPTION_COUNT, FIELD(cpu_weight), "N",
     "CPU share, where other programs have 100 (default: 25)", 1, 100},
    {"io_priority", OPTION_CHOICE, FIELD(io_priority), "low|idle|normal",
     "for the drives' scheduler (default: low)"},
    {"config", OPTION_TEXT, FIELD(config), "FILE",
     "defaults for these options (default: /etc/quietfs.conf)"},
    {0},
};
