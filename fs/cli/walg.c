#include "cli/walg.h"

#include <inttypes.h>

#include "base/arith.h"

#define BLOCK (4 * KIB)
#define PART_MIN (5 * MIB) /* S3's */
#define PART_MAX (64 * MIB)

enum {
    UPLOADS = 4,
    QUEUE = 2,
};

/* Each reader's archive, and each one that is queued, fills one part while it uploads others. */
static uint64_t part_size(const struct machine *machine, unsigned readers)
{
    uint64_t parts = (uint64_t)(readers + QUEUE) * (UPLOADS + 1);
    return clamp_u64(round_down(machine->memory / 20 / parts, MIB), PART_MIN, PART_MAX);
}

void walg_print(const struct engine_settings *settings, const struct machine *machine,
                const struct tuning *tuning, FILE *out)
{
    fputs("WALG_COMPRESSION_METHOD=lz4\n", out);
    if (settings->tuning == TUNING_OFF)
        return;
    if (settings->io == IO_DIRECT)
        fprintf(out, "WALG_DIRECT_IO=true\nWALG_DIRECT_IO_BLOCK_COUNT=%" PRIu64 "\n",
                tuning->read_size / BLOCK);
    fprintf(out, "WALG_UPLOAD_DISK_CONCURRENCY=%u\n", tuning->readers);
    fprintf(out, "WALG_UPLOAD_CONCURRENCY=%d\n", UPLOADS);
    fprintf(out, "WALG_UPLOAD_QUEUE=%d\n", QUEUE);
    fprintf(out, "WALG_S3_MAX_PART_SIZE=%" PRIu64 "\n", part_size(machine, tuning->readers));
    fprintf(out, "WALG_DOWNLOAD_CONCURRENCY=%u\n", machine->cpus);
}
