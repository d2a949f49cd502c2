/* Makes the evidence of a push in the same pass: hashes.txt, timeline.body and custody.json. */
#pragma once

#include <jansson.h>

#include "archive/push/push.h"

struct collector;

/* Becomes the plan of `options`. `input` is a tree or a file. `statement` has the members of
 * custody.json that only the caller knows, and is taken over. NULL if memory ran out. */
struct collector *collector_create(struct task *task, const struct push_input *input,
                                   json_t *statement, struct push_options *options);

/* After a push that succeeded: the SHA-256 of custody.json. */
struct sha256_text collector_digest(const struct collector *collector);

/* And how many files are in custody.json instead of hashes.txt. */
uint64_t collector_unlisted(const struct collector *collector);

/* After the push. Accepts NULL. */
void collector_free(struct collector *collector);
