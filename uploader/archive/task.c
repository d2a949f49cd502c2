#include "archive/task.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/units.h"
#include "engine/limit.h"
#include "engine/machine.h"

struct reservation {
    void *buffer;
    size_t size;
};

void task_init(struct task *task, struct store *store, struct engine *engine)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    *task = (struct task){.store = store,
                          .engine = engine,
                          .cpus = machine_detect("/sys", "/proc").cpus,
                          .descriptors = limit.rlim_cur};
    pthread_mutex_init(&task->lock, NULL);
}

void task_destroy(struct task *task)
{
    const struct reservation *taken = (const struct reservation *)task->buffers.data;
    for (size_t at = 0; at < task->buffers.size / sizeof(*taken); at++)
        pool_give(engine_pool(task->engine), taken[at].buffer, taken[at].size);
    bytes_free(&task->buffers);
    pthread_mutex_destroy(&task->lock);
}

int task_reserve(struct task *task, size_t count, size_t size, struct buffers *buffers,
                 struct failure *why)
{
    struct pool *pool = engine_pool(task->engine);
    buffers->size = round_up(size, POOL_GRAIN);
    struct reservation taken = {.size = count * buffers->size};
    taken.buffer = pool_try_take(pool, taken.size, POOL_NEEDED);
    if (!taken.buffer)
        return failure_set(why, -ENOMEM, "cannot fit the buffers into %s; raise -o memory=",
                           format_size(pool_budget(pool)).text);
    pthread_mutex_lock(&task->lock);
    bytes_add(&task->buffers, &taken, sizeof(taken));
    bool recorded = !task->buffers.failed;
    pthread_mutex_unlock(&task->lock);
    if (!recorded) {
        pool_give(pool, taken.buffer, taken.size);
        return out_of_memory(why);
    }
    buffers->first = taken.buffer;
    return 0;
}

void task_release(struct task *task, struct buffers buffers)
{
    pthread_mutex_lock(&task->lock);
    struct reservation *taken = (struct reservation *)task->buffers.data;
    size_t count = task->buffers.size / sizeof(*taken);
    for (size_t at = 0; at < count; at++) {
        if (taken[at].buffer == buffers.first) {
            pool_give(engine_pool(task->engine), taken[at].buffer, taken[at].size);
            taken[at] = taken[count - 1];
            task->buffers.size -= sizeof(*taken);
            break;
        }
    }
    pthread_mutex_unlock(&task->lock);
}

int task_fail(struct task *task, int error, const struct failure *why)
{
    if (error) {
        pthread_mutex_lock(&task->lock);
        if (!task_has_failed(task) && !task->committing) {
            task->why = *why;
            atomic_store(&task->error, error);
            if (task->store)
                store_cancel(task->store);
            if (task->engine)
                engine_cancel_waits(task->engine);
        }
        pthread_mutex_unlock(&task->lock);
    }
    return atomic_load(&task->error);
}

int task_check(struct task *task, struct failure *why)
{
    int error = atomic_load(&task->error);
    if (error)
        *why = task->why;
    return error;
}

int task_begin_commit(struct task *task, struct failure *why)
{
    pthread_mutex_lock(&task->lock);
    task->committing = true;
    pthread_mutex_unlock(&task->lock);
    return task_check(task, why);
}

int out_of_memory(struct failure *why)
{
    return failure_set(why, -ENOMEM, "out of memory");
}
