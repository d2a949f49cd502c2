#include "cli/fstab.h"

const struct option_spec fstab_options[] = {
    /* mount(8) adds rw to every call without ro, and mount.fuse3 adds dev and suid. */
    {"rw", OPTION_IGNORED},
    {"dev", OPTION_IGNORED},
    {"suid", OPTION_IGNORED},
    {"exec", OPTION_IGNORED},
    {"defaults", OPTION_IGNORED},
    /* When to mount, and who may. */
    {"auto", OPTION_IGNORED},
    {"noauto", OPTION_IGNORED},
    {"nofail", OPTION_IGNORED},
    {"_netdev", OPTION_IGNORED},
    {"user", OPTION_IGNORED},
    {"nouser", OPTION_IGNORED},
    {"users", OPTION_IGNORED},
    {"nousers", OPTION_IGNORED},
    {"owner", OPTION_IGNORED},
    {"noowner", OPTION_IGNORED},
    {"group", OPTION_IGNORED},
    {"nogroup", OPTION_IGNORED},
    {"comment", OPTION_IGNORED},
    {"x-*", OPTION_IGNORED},
    {"X-*", OPTION_IGNORED},
    /* Nothing is ever written. */
    {"atime", OPTION_IGNORED},
    {"diratime", OPTION_IGNORED},
    {"nodiratime", OPTION_IGNORED},
    {"relatime", OPTION_IGNORED},
    {"norelatime", OPTION_IGNORED},
    {"strictatime", OPTION_IGNORED},
    {"nostrictatime", OPTION_IGNORED},
    {"lazytime", OPTION_IGNORED},
    {"nolazytime", OPTION_IGNORED},
    {"sync", OPTION_IGNORED},
    {"async", OPTION_IGNORED},
    {"dirsync", OPTION_IGNORED},
    {"iversion", OPTION_IGNORED},
    {"noiversion", OPTION_IGNORED},
    /* The kernel checks permissions whenever another user can get in. */
    {"default_permissions", OPTION_IGNORED},
    {0},
};
