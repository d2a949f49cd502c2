/* The commands of quietfs. Each takes its own name as argv[0] and returns an exit code. */
#pragma once

int command_mount(int argc, char **argv);
int command_run(int argc, char **argv);
int command_stats(int argc, char **argv);
int command_set(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_cached(int argc, char **argv);
