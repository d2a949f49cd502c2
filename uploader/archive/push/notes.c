#include "archive/push/notes.h"

#include "base/cleanup.h"

char *notes_full_path(const struct notes *notes, const char *path)
{
    const char *root = notes->root;
    if (!notes->is_tree || !*path)
        return strdup(root);
    char *full;
    return asprintf(&full, "%s/%s", root[1] ? root : "", path) < 0 ? NULL : full;
}

static const char *advice_on_unreadable(const struct notes *notes)
{
    if (notes->plan->lay_out)
        return "";
    return notes->is_tree ? "; --keep-going backs up the rest, or leave it out with --exclude"
                          : "; -o on_error=zero,map=FILE goes on past bad sectors";
}

static int take_note(struct notes *notes, const struct note *note, bool goes_on,
                     struct bytes *records, struct failure *why)
{
    const struct push_plan *plan = notes->plan;
    if (plan->take_note && plan->take_note(plan->context, note))
        return 0;
    AUTO_FREE char *path = notes_full_path(notes, note->path);
    if (!path)
        return out_of_memory(why);
    if (note->kind != NOTE_UNREADABLE) {
        message_warning("%s %s", path, note->reason);
        notes->changed++;
    } else if (goes_on) {
        message_warning("cannot read %s: %s", path, note->reason);
        notes->unreadable++;
    } else {
        return failure_set(why, -EIO, "cannot read %s: %s%s", path, note->reason,
                           advice_on_unreadable(notes));
    }
    record_encode(&(struct record){.type = RECORD_NOTE, .note = *note}, records);
    return 0;
}

int notes_take(struct notes *notes, const struct note *note, struct bytes *records,
               struct failure *why)
{
    return take_note(notes, note, notes->keep_going, records, why);
}

int notes_take_outcome(struct notes *notes, const struct open_file *file, struct bytes *records,
                       struct failure *why)
{
    struct note note = {NOTE_CHANGED, file->path, "changed while it was read"};
    if (file->error)
        note = (struct note){NOTE_UNREADABLE, file->path, strerror(-file->error)};
    else if (file->has_zeros)
        note = (struct note){NOTE_UNREADABLE, file->path, "bad sectors were replaced by zeros"};
    else if (!file->changed)
        return 0;
    return take_note(notes, &note, notes->keep_going || !file->error, records, why);
}
