/* Other people's text, made safe to print. */
#pragma once

#include <stdio.h>

/* With the escapes that messages use. */
void print_escaped(const char *text, FILE *out);

/* The same in double quotes, as a JSON string or a Prometheus label. */
void print_quoted(const char *text, FILE *out);
