#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/exit.h"
#include "base/message.h"
#include "base/text.h"
#include "cli/commands.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} COMMANDS[] = {
    {"mount", command_mount}, {"run", command_run},         {"stats", command_stats},
    {"set", command_set},     {"inspect", command_inspect}, {"cached", command_cached},
};

/* Otherwise a closed stderr's number could go to /dev/fuse or to a file. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            _exit(EXIT_FAILED);
    }
}

static int dispatch(int argc, char **argv)
{
    if (argc == 2 && (text_equal(argv[1], "--version") || text_equal(argv[1], "-V"))) {
        puts("quietfs " QUIETFS_VERSION);
        return EXIT_DONE;
    }
    for (size_t i = 0; argc > 1 && i < COUNT_OF(COMMANDS); i++) {
        if (text_equal(argv[1], COMMANDS[i].name))
            return COMMANDS[i].run(argc - 1, argv + 1);
    }
    return command_mount(argc, argv);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    int code = dispatch(argc, argv);
    if (fflush(stdout) == 0)
        return code;
    message_error("cannot write to standard output: %m");
    return EXIT_FAILED;
}
