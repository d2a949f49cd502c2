/* Lays out the stream of a tree, or of one file. */
#pragma once

#include "archive/push/packer.h"
#include "archive/push/walker.h"

/* The whole source, as a pax archive. */
int pack_tree(struct task *task, struct packer *packer, struct source *source,
              const struct walk_rules *rules, struct failure *why);

/* The bare contents of the regular file `name` in the top of the source. */
int pack_file(struct task *task, struct packer *packer, struct source *source, const char *name,
              struct failure *why);
