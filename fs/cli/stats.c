/* quietfs stats */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/exit.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/usage.h"
#include "control/client.h"

#define SPEED_OVER (500 * MILLISECOND)
#define CLEAR_SCREEN "\033[H\033[J"

static const char HELP[] =
    "Usage: quietfs stats [--json | --prometheus | --watch] [MOUNTPOINT | PID]\n"
    "\n"
    "Shows the figures of a running mount, run or push. With no argument, shows all of them.\n";

struct job {
    bool json;
    bool prometheus;
    bool watch;
    const char *target; /* NULL for all */
    struct endpoints endpoints;
    struct sample *samples; /* one for each endpoint */
};

static int find(struct job *job, struct failure *why)
{
    struct endpoints *endpoints = &job->endpoints;
    int error = job->target ? 0 : control_list(endpoints, why);
    if (job->target)
        *endpoints = (struct endpoints){malloc(sizeof(struct endpoint)), 1};
    job->samples = calloc(endpoints->count + 1, sizeof(*job->samples));
    if (!job->samples || (job->target && !endpoints->items))
        return failure_set(why, -ENOMEM, "out of memory");
    return job->target ? control_find(job->target, endpoints->items, why) : error;
}

/* Of all that run, those that do not answer are left out, and each process counts once. */
static int take_samples(struct job *job, struct failure *why)
{
    size_t kept = 0;
    for (size_t i = 0; i < job->endpoints.count; i++) {
        struct sample *sample = &job->samples[kept];
        struct endpoint endpoint = job->endpoints.items[i];
        if (kept && sample[-1].pid == endpoint.pid)
            continue;
        sample->pid = endpoint.pid;
        sample->before = job->samples[i].status.figures;
        int error = control_ask(&endpoint, (struct order){0}, &sample->status, why);
        if (!error)
            job->endpoints.items[kept++] = endpoint;
        else if (job->target)
            return error;
        else if (error != -ESRCH && error != -EACCES)
            message_warning("%s", why->text);
    }
    job->endpoints.count = kept;
    return 0;
}

static void print_json(const struct job *job)
{
    fputs(job->target ? "" : "[", stdout);
    for (size_t i = 0; i < job->endpoints.count; i++) {
        fputs(i ? ",\n " : "", stdout);
        report_json(&job->samples[i]);
    }
    puts(job->target ? "" : "]");
}

static void print(const struct job *job)
{
    size_t count = job->endpoints.count;
    if (job->json)
        print_json(job);
    else if (job->prometheus)
        report_prometheus(job->samples, count);
    else if (job->target)
        report_text(job->samples);
    else if (count)
        report_list(job->samples, count);
    else
        message_notice("no mount, run or push%s is running", geteuid() ? " of yours" : "");
}

/* Until all that it began with have ended. */
static int watch(struct job *job, struct failure *why)
{
    while (job->endpoints.count && fflush(stdout) == 0) {
        clock_sleep(SECOND);
        int error = take_samples(job, why);
        if (error)
            return error == -ESRCH ? 0 : error;
        if (job->endpoints.count && isatty(STDOUT_FILENO))
            fputs(CLEAR_SCREEN, stdout);
        for (size_t i = 0; i < job->endpoints.count; i++) {
            report_text(&job->samples[i]);
            putchar('\n');
        }
    }
    return 0;
}

static int show(struct job *job, struct failure *why)
{
    int error = find(job, why);
    if (!error)
        error = take_samples(job, why);
    if (!error && job->endpoints.count && job->watch)
        return watch(job, why);
    if (!error && job->endpoints.count && !job->prometheus) {
        clock_sleep(SPEED_OVER);
        error = take_samples(job, why);
    }
    if (!error)
        print(job);
    return error;
}

int command_stats(int argc, char **argv)
{
    static const struct option_spec flags[] = {
        {"json", OPTION_FLAG, offsetof(struct job, json), NULL, "print JSON"},
        {"prometheus", OPTION_FLAG, offsetof(struct job, prometheus), NULL,
         "print Prometheus's text format"},
        {"watch", OPTION_FLAG, offsetof(struct job, watch), NULL,
         "redraw every second, until the process ends", .letter = 'w'},
        {0},
    };
    struct job job = {0};
    struct arguments arguments;
    int code = usage_parse(argc, argv, HELP, (struct option_table[]){{flags, &job}, {0}}, NULL,
                           &arguments);
    if (code != USAGE_OK)
        return code;
    arguments_join(&arguments);
    if (arguments.count > 1 || job.json + job.prometheus + job.watch > 1) {
        message_error("expected one form and one process at most: quietfs stats [--json | "
                      "--prometheus | --watch] [MOUNTPOINT | PID]");
        return EXIT_USAGE;
    }
    job.target = arguments.count ? arguments.operands[0] : NULL;
    struct failure why;
    int error = show(&job, &why);
    if (error)
        message_error("%s", why.text);
    free(job.endpoints.items);
    free(job.samples);
    return error ? EXIT_FAILED : EXIT_DONE;
}
