/* The socket behind `quietfs stats` and `quietfs set`. It admits its owner and root. */
#pragma once

#include "control/protocol.h"

/* Returns a listening socket, or -1 after a warning: work goes on without one. Clients know it by
 * the id and the user of the process that calls this, whichever serves it. */
int control_listen(uint64_t mount_device);

/* Texts are cut to fit. */
struct role control_role(const char *command, const char *source, const char *target);

struct control;

/* Takes over `listener`, and serves it on a thread of its own. NULL if that is -1, or after a
 * warning. */
struct control *control_start(int listener, const struct role *role, struct engine *engine);

/* Before the engine goes. */
void control_stop(struct control *control);
