/* Lays out a stream that comes from a descriptor or a command. */
#pragma once

#include "archive/command.h"
#include "archive/push/packer.h"

/* All that `fd` gives until its end. `name` is for messages. */
int pack_descriptor(struct task *task, struct packer *packer, int fd, const char *name,
                    struct failure *why);

/* Runs `command` and takes its standard output. Fails unless it exits with an accepted code.
 * If the task fails first, the command is ended. */
int pack_command(struct task *task, struct packer *packer, char *const *command,
                 const struct exit_codes *codes, struct failure *why);
