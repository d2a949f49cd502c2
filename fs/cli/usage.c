#include "cli/usage.h"

#include "base/exit.h"

int usage_parse(int argc, char **argv, const char *help, const struct option_table *flags,
                struct settings *settings, struct arguments *arguments)
{
    *settings = (struct settings){.mirror = mirror_default_settings()};
    const struct option_table tables[] = {
        {engine_options, &settings->engine},
        {mirror_options, &settings->mirror},
        {0},
    };
    struct failure why;
    if (options_parse_arguments(flags, tables, argc, argv, arguments, &why) ||
        engine_settings_check(&settings->engine, &why)) {
        message_error("%s", why.text);
        return EXIT_USAGE;
    }
    settings->mirror.guess = settings->engine.tuning == TUNING_ON;
    if (!arguments->help)
        return USAGE_OK;
    printf("%s\nFlags:\n", help);
    options_print_flags(flags, stdout);
    printf("\nOptions, as -o OPTION,...:\n");
    options_print_settings(tables, stdout);
    return EXIT_DONE;
}
