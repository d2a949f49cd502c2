/* The options that mount(8), fstab and systemd pass to every file system. */
#pragma once

#include "base/options.h"

/* They are meant for those programs, or ask for what a mirror never is; so all are ignored. */
extern const struct option_spec fstab_options[];
