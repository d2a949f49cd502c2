/* quietfs set */
#include <errno.h>

#include "base/exit.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/usage.h"
#include "control/client.h"

#define SYNOPSIS "quietfs set MOUNTPOINT | PID  rate=SIZE|auto|off | pause | resume"

static const char HELP[] =
    "Usage: " SYNOPSIS "\n"
    "\n"
    "Changes a running mount, run or push. A pause keeps the rate, and a new rate does not end a\n"
    "pause; 'rate=50M resume' does both.\n";

static int parse_word(const char *word, struct order *order, struct failure *why)
{
    if (text_equal(word, "pause") || text_equal(word, "resume")) {
        order->flags &= ORDER_RATE;
        order->flags |= text_equal(word, "pause") ? ORDER_PAUSE : ORDER_RESUME;
        return 0;
    }
    if (!text_starts_with(word, "rate="))
        return failure_set(why, -EINVAL, "cannot set '%s'; use rate=200M, pause or resume", word);
    order->flags |= ORDER_RATE;
    int error = parse_rate(word + strlen("rate="), &order->rate, why);
    return error ? failure_set(why, error, "cannot set '%s': %s", word, why->text) : 0;
}

int command_set(int argc, char **argv)
{
    struct arguments arguments;
    int code = usage_parse(argc, argv, HELP, (struct option_table[]){{0}}, NULL, &arguments);
    if (code != USAGE_OK)
        return code;
    arguments_join(&arguments);
    struct failure why;
    struct order order = {0};
    int error = 0;
    if (arguments.count < 2)
        error = failure_set(&why, -EINVAL, "expected a process and a change: " SYNOPSIS);
    for (int i = 1; !error && i < arguments.count; i++)
        error = parse_word(arguments.operands[i], &order, &why);
    struct endpoint endpoint;
    struct status status;
    if (error || control_find(arguments.operands[0], &endpoint, &why) ||
        control_ask(&endpoint, order, &status, &why)) {
        message_error("%s", why.text);
        return error ? EXIT_USAGE : EXIT_FAILED;
    }
    const struct limit_figures *limit = &status.figures.limit;
    printf("%s, rate %s\n", limit->paused ? "paused" : "running", format_rate(limit->rate).text);
    return EXIT_DONE;
}
