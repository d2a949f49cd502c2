/* Reining in an engine while it runs. Thread-safe. Reads that are on the drives already finish. */
#pragma once

#include <stdbool.h>

#include "engine/engine.h"

/* Bytes a second, RATE_UNLIMITED or RATE_AUTO. */
void engine_set_rate(struct engine *engine, uint64_t rate);

/* The rate stays as it is, for when reading resumes. */
void engine_set_paused(struct engine *engine, bool paused);

/* For the way out: from now on, a transfer that a limit would hold ends with -ECANCELED. */
void engine_cancel_waits(struct engine *engine);
