/* Goes through a backup's index, in constant memory. */
#pragma once

#include "archive/format/manifest.h"
#include "archive/format/record.h"
#include "store/store.h"

/* The name that a pushed stream is listed and restored under. */
#define STREAM_FILE_NAME "stream"

/* The record lasts for the call. A result other than 0 ends the reading and is returned. */
typedef int record_visitor(void *context, const struct record *record, struct failure *why);

/* Shows only records that are valid and agree with the earlier ones: frames follow each other
 * without a gap, and each entry's data lies after the last one's, in frames still to come. Fails at
 * the end unless they covered the whole stream. A pushed stream is given an entry of its own. */
int index_read(struct store *store, const struct manifest *manifest, record_visitor *visit,
               void *context, struct failure *why);

/* Tells the user of a note. Returns whether it is of data that the backup lacks. */
bool note_report(const struct note *note);
