/* Lines for the operator: "PROGRAM: what failed, on what: why; the way out".
 * Each call writes exactly one line. Control characters and invalid UTF-8 are escaped, so a file
 * name can neither forge a line nor drive the terminal. Thread-safe; keeps errno. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Names the program. Call before any thread starts. */
void message_init(const char *program);

/* Sends all later lines to syslog instead of stderr. */
void message_use_syslog(void);

void message_error(const char *format, ...) PRINTF_LIKE(1, 2);
void message_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void message_notice(const char *format, ...) PRINTF_LIKE(1, 2);

/* A warning that is given only by the first call with this `said`, which starts false. */
void message_warning_once(atomic_bool *said, const char *format, ...) PRINTF_LIKE(2, 3);

/* Copies `text` with the escapes that messages use (\xNN), cut to fit. Returns `out`. */
char *message_escape(const char *text, char *out, size_t size);
