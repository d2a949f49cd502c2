#include "engine/engine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/units.h"
#include "engine/internal.h"

enum {
    LANES_MAX = 16, /* each can copy several GB/s, and costs two descriptors */
    CREWS_TOTAL = 64,
    CREW_MIN = 8,
};

/* Where a bad sector is an error, it is tried again this much later: a cable or a server may have
 * been to blame. Where it is zeros, it stays as the map has it. */
#define RETRY_AFTER (60 * SECOND)

static int start(struct engine *engine)
{
    engine->damage =
        damage_create(engine->settings.on_error == ON_ERROR_ZERO ? INT64_MAX : RETRY_AFTER);
    engine->devices = devices_create(&engine->settings, &engine->machine);
    engine->lane_count = (unsigned)clamp_u64(engine->machine.cpus, 1, LANES_MAX);
    engine->lanes = calloc(engine->lane_count, sizeof(struct lane *));
    int error = engine->damage && engine->devices && engine->lanes
                    ? roster_create(engine->pool, &engine->roster)
                    : -ENOMEM;
    unsigned crew_size = (unsigned)max_u64(CREWS_TOTAL / engine->lane_count, CREW_MIN);
    for (unsigned i = 0; !error && i < engine->lane_count; i++)
        error = lane_create(crew_size, &engine->said_no_ring, &engine->lanes[i]);
    return error ? error : gate_create(engine, &engine->gate);
}

int engine_create(const struct engine_settings *settings, struct engine **created,
                  struct failure *why)
{
    struct engine *engine = calloc(1, sizeof(*engine));
    if (!engine)
        return failure_set(why, -ENOMEM, "cannot start reading: out of memory");
    engine->settings = *settings;
    engine->created = clock_now();
    engine->machine = machine_detect("/sys", "/proc");
    for (size_t i = 0; i < DROP_LOCKS; i++)
        pthread_mutex_init(&engine->drop_locks[i], NULL);
    if (settings->huge_pages == HUGE_PAGES_THP && !engine->machine.huge_pages)
        message_warning("transparent huge pages are off, so direct reads are slower; set them to "
                        "madvise, or pass -o hugepages=off to accept that");
    uint64_t budget = tuning_memory(settings, &engine->machine);
    engine->pool = pool_create(budget, settings->huge_pages);
    if (!engine->pool) {
        free(engine);
        return failure_set(why, -ENOMEM, "cannot reserve %s of address space; lower -o memory=",
                           format_size(budget).text);
    }
    int error = start(engine);
    if (error)
        failure_set(why, error, "cannot start reading: %s; check the limits on threads and memory",
                    strerror(-error));
    else if (settings->map)
        error = map_create(&engine->settings, &engine->map, why);
    if (error)
        engine_destroy(engine);
    else
        *created = engine;
    return error;
}

/* A transfer that is being copied may still start others, so its lane must not stop before it. */
static void await_transfers(struct engine *engine)
{
    for (;;) {
        uint64_t finished = meter_total(&engine->meter, COUNT_FINISHED);
        if (finished == meter_total(&engine->meter, COUNT_STARTED))
            return;
        clock_sleep(MILLISECOND);
    }
}

void engine_destroy(struct engine *engine)
{
    if (!engine)
        return;
    gate_destroy(engine->gate);
    await_transfers(engine);
    for (unsigned i = 0; engine->lanes && i < engine->lane_count; i++)
        lane_destroy(engine->lanes[i]);
    free(engine->lanes);
    roster_destroy(engine->roster);
    engine_save_map(engine, &(struct failure){0});
    map_destroy(engine->map);
    damage_destroy(engine->damage);
    devices_destroy(engine->devices);
    pool_destroy(engine->pool);
    free(engine);
}

struct pool *engine_pool(struct engine *engine)
{
    return engine->pool;
}

unsigned engine_cpus(const struct engine *engine)
{
    return engine->machine.cpus;
}

const struct tuning *engine_tuning(struct engine *engine, int fd)
{
    return &devices_under(engine->devices, fd)->tuning;
}

uint64_t engine_zeroed(struct engine *engine)
{
    return meter_total(&engine->meter, COUNT_ZEROED);
}

int engine_save_map(struct engine *engine, struct failure *why)
{
    return engine->map ? map_save(engine->map, why) : 0;
}

void transfer_start(struct transfer *transfer)
{
    transfer->origin = transfer;
    atomic_store(&transfer->is_abandoned, false);
    transfer->is_gap = false;
    transfer->attempt = ATTEMPT_NONE;
    transfer->zeroed = 0;
    if (!gate_hold(transfer->file->engine->gate, transfer))
        transfer_dispatch(transfer);
}

void transfer_end(struct transfer *transfer)
{
    struct map *map = transfer->file->engine->map;
    if (map && transfer->result > 0)
        map_add_read(map, (struct range){transfer_wanted_start(transfer),
                                         transfer->offset + transfer->result});
    file_count(transfer->file, COUNT_FINISHED, 1);
    transfer->done(transfer);
}

void transfer_finish(struct transfer *transfer, ssize_t result)
{
    if (result < 0 || transfer->zeroed)
        file_count(transfer->file, COUNT_FAILED, 1);
    transfer->result = result;
    transfer_end(transfer);
}

struct transfer transfer_part(const struct transfer *whole, uint64_t offset, uint64_t end)
{
    return (struct transfer){
        .file = whole->file,
        .buffer = transfer_place(whole, offset),
        .offset = offset,
        .length = round_up(end - offset, whole->file->alignment),
        .expected = clamp_u64(transfer_wanted_end(whole), offset + 1, end) - offset,
        .wanted_from = whole->wanted_from,
        .is_guess = whole->is_guess,
        .origin = whole->origin,
    };
}

void transfer_merge(struct transfer *whole, const struct transfer *part)
{
    ssize_t end = (ssize_t)(part->offset - whole->offset) + part->result;
    whole->zeroed += part->zeroed;
    if (whole->result < 0)
        return;
    if (part->result < 0)
        whole->result = part->result;
    else if ((size_t)part->result < part->length && end < whole->result)
        whole->result = end;
}

void transfer_dispatch(struct transfer *transfer)
{
    file_count(transfer->file, COUNT_STARTED, 1);
    /* Open files have distinct, low descriptors, which spreads them well. */
    struct engine *engine = transfer->file->engine;
    lane_add(engine->lanes[(unsigned)transfer->file->fd % engine->lane_count], transfer);
}
