#include "archive/conveyor.h"

#include <stdlib.h>
#include <string.h>

#include "base/thread.h"

struct conveyor {
    struct task *task;
    struct conveyor_plan plan;
    pthread_t *threads; /* the finisher, then the workers */
    unsigned thread_count;
    atomic_uint next_worker;

    /* Guarded by `lock`. The counts only grow: released <= claimed <= sent. */
    pthread_mutex_t lock;
    pthread_cond_t slot_sent;
    pthread_cond_t slot_worked;
    pthread_cond_t slot_released;
    uint64_t sent;
    uint64_t claimed;
    uint64_t released;
    bool stopping;
    bool worked[];
};

static unsigned slot_at(const struct conveyor *conveyor, uint64_t count)
{
    return (unsigned)(count % conveyor->plan.slots);
}

static bool claim_slot(struct conveyor *conveyor, unsigned *slot)
{
    pthread_mutex_lock(&conveyor->lock);
    while (conveyor->claimed == conveyor->sent && !conveyor->stopping)
        pthread_cond_wait(&conveyor->slot_sent, &conveyor->lock);
    bool found = conveyor->claimed < conveyor->sent;
    if (found)
        *slot = slot_at(conveyor, conveyor->claimed++);
    pthread_mutex_unlock(&conveyor->lock);
    return found;
}

static void *run_worker(void *argument)
{
    struct conveyor *conveyor = argument;
    const struct conveyor_plan *plan = &conveyor->plan;
    unsigned worker = atomic_fetch_add(&conveyor->next_worker, 1);
    struct failure why;
    for (unsigned slot; claim_slot(conveyor, &slot);) {
        if (!task_has_failed(conveyor->task))
            task_fail(conveyor->task, plan->work(plan->context, slot, worker, &why), &why);
        pthread_mutex_lock(&conveyor->lock);
        conveyor->worked[slot] = true;
        pthread_mutex_unlock(&conveyor->lock);
        pthread_cond_signal(&conveyor->slot_worked);
    }
    return NULL;
}

static bool await_oldest_slot(struct conveyor *conveyor, unsigned *slot)
{
    pthread_mutex_lock(&conveyor->lock);
    *slot = slot_at(conveyor, conveyor->released);
    while (!conveyor->worked[*slot] &&
           !(conveyor->stopping && conveyor->released == conveyor->sent))
        pthread_cond_wait(&conveyor->slot_worked, &conveyor->lock);
    bool found = conveyor->worked[*slot];
    conveyor->worked[*slot] = false;
    pthread_mutex_unlock(&conveyor->lock);
    return found;
}

static void *run_finisher(void *argument)
{
    struct conveyor *conveyor = argument;
    const struct conveyor_plan *plan = &conveyor->plan;
    struct failure why;
    for (unsigned slot; await_oldest_slot(conveyor, &slot);) {
        if (!task_has_failed(conveyor->task))
            task_fail(conveyor->task, plan->finish(plan->context, slot, &why), &why);
        plan->release(plan->context, slot);
        pthread_mutex_lock(&conveyor->lock);
        conveyor->released++;
        pthread_mutex_unlock(&conveyor->lock);
        pthread_cond_signal(&conveyor->slot_released);
    }
    return NULL;
}

int conveyor_start(struct task *task, const struct conveyor_plan *plan, struct conveyor **started,
                   struct failure *why)
{
    struct conveyor *conveyor = calloc(1, sizeof(*conveyor) + plan->slots * sizeof(bool));
    if (!conveyor)
        return out_of_memory(why);
    conveyor->task = task;
    conveyor->plan = *plan;
    pthread_mutex_init(&conveyor->lock, NULL);
    pthread_cond_init(&conveyor->slot_sent, NULL);
    pthread_cond_init(&conveyor->slot_worked, NULL);
    pthread_cond_init(&conveyor->slot_released, NULL);
    conveyor->threads = calloc(plan->workers + 1, sizeof(pthread_t));
    int error = conveyor->threads ? 0 : out_of_memory(why);
    while (!error && conveyor->thread_count <= plan->workers) {
        error = thread_start(&conveyor->threads[conveyor->thread_count], plan->name,
                             conveyor->thread_count == 0 ? run_finisher : run_worker, conveyor);
        if (error)
            failure_set(why, error, "cannot start a thread: %s", strerror(-error));
        else
            conveyor->thread_count++;
    }
    if (error)
        conveyor_stop(conveyor);
    else
        *started = conveyor;
    return error;
}

unsigned conveyor_next(struct conveyor *conveyor)
{
    pthread_mutex_lock(&conveyor->lock);
    while (conveyor->sent - conveyor->released == conveyor->plan.slots)
        pthread_cond_wait(&conveyor->slot_released, &conveyor->lock);
    unsigned slot = slot_at(conveyor, conveyor->sent);
    pthread_mutex_unlock(&conveyor->lock);
    return slot;
}

void conveyor_send(struct conveyor *conveyor)
{
    pthread_mutex_lock(&conveyor->lock);
    conveyor->sent++;
    pthread_mutex_unlock(&conveyor->lock);
    pthread_cond_signal(&conveyor->slot_sent);
}

void conveyor_drain(struct conveyor *conveyor)
{
    pthread_mutex_lock(&conveyor->lock);
    while (conveyor->released != conveyor->sent)
        pthread_cond_wait(&conveyor->slot_released, &conveyor->lock);
    pthread_mutex_unlock(&conveyor->lock);
}

void conveyor_stop(struct conveyor *conveyor)
{
    if (!conveyor)
        return;
    pthread_mutex_lock(&conveyor->lock);
    conveyor->stopping = true;
    pthread_mutex_unlock(&conveyor->lock);
    pthread_cond_broadcast(&conveyor->slot_sent);
    pthread_cond_signal(&conveyor->slot_worked);
    for (unsigned at = 0; at < conveyor->thread_count; at++)
        pthread_join(conveyor->threads[at], NULL);
    pthread_cond_destroy(&conveyor->slot_sent);
    pthread_cond_destroy(&conveyor->slot_worked);
    pthread_cond_destroy(&conveyor->slot_released);
    pthread_mutex_destroy(&conveyor->lock);
    free(conveyor->threads);
    free(conveyor);
}
