/* The one-line files of /sys and /proc. Paths are printf formats. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/message.h"

/* Reads the start of the file, without trailing white space. Returns 0, or -errno and "". */
int sysfile_text(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* The file's number, or `fallback` if it is missing or holds anything else. */
uint64_t sysfile_number(uint64_t fallback, const char *format, ...) PRINTF_LIKE(2, 3);
