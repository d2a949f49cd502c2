/* Positions in the WAL, and the backup_label that says where a backup's WAL starts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lsn_text {
    char text[24];
};

/* "16/B374D848". */
struct lsn_text lsn_format(uint64_t lsn);

/* Reads the position that starts `text`. */
bool lsn_parse(const char *text, uint64_t *lsn);

struct label {
    uint64_t start;      /* where replay begins */
    uint64_t checkpoint; /* the record that replay reads first */
    uint32_t timeline;
};

bool label_parse(const char *text, struct label *label);
