#include "mirror/audit/sequence.h"

#include <stdlib.h>
#include <string.h>

struct piece {
    TAILQ_ENTRY(piece) link;
    uint64_t offset;
    size_t length;
    char bytes[];
};

void sequence_init(struct sequence *sequence, struct sequence_owner owner)
{
    *sequence = (struct sequence){owner};
    TAILQ_INIT(&sequence->early);
}

static void discard(struct sequence *sequence, struct piece *piece)
{
    size_t size = sizeof(*piece) + piece->length;
    TAILQ_REMOVE(&sequence->early, piece, link);
    sequence->held -= size;
    atomic_fetch_sub(sequence->owner.held_by_all, size);
    free(piece);
}

void sequence_free(struct sequence *sequence)
{
    for (struct piece *piece = TAILQ_FIRST(&sequence->early), *after; piece; piece = after) {
        after = TAILQ_NEXT(piece, link);
        discard(sequence, piece);
    }
}

/* What lies farther on than `offset` gives way: it is the least likely to have its turn. */
static bool make_room(struct sequence *sequence, uint64_t offset, size_t size)
{
    struct piece *last = TAILQ_LAST(&sequence->early, pieces);
    while (sequence->held + size > SEQUENCE_HELD_MAX ||
           atomic_load(sequence->owner.held_by_all) + size > SEQUENCES_HELD_MAX) {
        if (!last || last->offset <= offset)
            return false;
        struct piece *before = TAILQ_PREV(last, pieces, link);
        discard(sequence, last);
        sequence->has_repeats = true;
        last = before;
    }
    return true;
}

static void hold(struct sequence *sequence, uint64_t offset, const void *bytes, size_t length)
{
    size_t size = sizeof(struct piece) + length;
    struct piece *piece = make_room(sequence, offset, size) ? malloc(size) : NULL;
    if (!piece) {
        sequence->has_repeats = true;
        return;
    }
    *piece = (struct piece){.offset = offset, .length = length};
    memcpy(piece->bytes, bytes, length);
    sequence->held += size;
    atomic_fetch_add(sequence->owner.held_by_all, size);
    struct piece *before = TAILQ_LAST(&sequence->early, pieces);
    while (before && before->offset > offset)
        before = TAILQ_PREV(before, pieces, link);
    if (before)
        TAILQ_INSERT_AFTER(&sequence->early, before, piece, link);
    else
        TAILQ_INSERT_HEAD(&sequence->early, piece, link);
}

/* Takes the zeros up to `offset`, if a hole leads all the way there. Returns whether it is reached.
 */
static bool advance_to(struct sequence *sequence, uint64_t offset)
{
    static const char zeros[16 * KIB];
    const struct sequence_owner *owner = &sequence->owner;
    if (offset <= sequence->next)
        return true;
    if (offset - sequence->next > SEQUENCE_ZEROS_MAX - sequence->zeros ||
        owner->hole_end(owner->context, sequence->next) < offset)
        return false;
    sequence->zeros += offset - sequence->next;
    for (size_t step; sequence->next < offset; sequence->next += step) {
        step = min_u64(sizeof(zeros), offset - sequence->next);
        owner->take(owner->context, zeros, step);
    }
    return true;
}

static void take_new_part(struct sequence *sequence, uint64_t offset, const char *bytes,
                          size_t length)
{
    uint64_t known = sequence->next - offset;
    sequence->has_repeats |= known > 0;
    if (known >= length)
        return;
    sequence->owner.take(sequence->owner.context, bytes + known, length - known);
    sequence->next = offset + length;
}

void sequence_add(struct sequence *sequence, uint64_t offset, const void *bytes, size_t length)
{
    if (length == 0)
        return;
    if (advance_to(sequence, offset))
        take_new_part(sequence, offset, bytes, length);
    else
        hold(sequence, offset, bytes, length);
    for (struct piece *piece = TAILQ_FIRST(&sequence->early), *after;
         piece && advance_to(sequence, piece->offset); piece = after) {
        after = TAILQ_NEXT(piece, link);
        take_new_part(sequence, piece->offset, piece->bytes, piece->length);
        discard(sequence, piece);
    }
}

bool sequence_end_at(struct sequence *sequence, uint64_t size)
{
    return TAILQ_EMPTY(&sequence->early) && sequence->next <= size && advance_to(sequence, size);
}
