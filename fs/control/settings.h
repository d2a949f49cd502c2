/* The options that concern a whole process, which both programs take as -o. */
#pragma once

#include "base/options.h"

enum io_priority {
    IO_PRIORITY_LOW,
    IO_PRIORITY_IDLE,
    IO_PRIORITY_NORMAL,
};

/* All zeros is the default. */
struct process_settings {
    uint64_t cpu_weight;
    enum io_priority io_priority;
    const char *config;
};

/* Its target is a struct process_settings. */
extern const struct option_spec process_options[];
