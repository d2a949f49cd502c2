#include "cli/output.h"

#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/units.h"

enum {
    LONGEST_ESCAPE = sizeof("\\xff") - 1
};

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
}

/* The caller frees it. NULL if memory ran out. */
static char *escape(const char *text)
{
    size_t size = LONGEST_ESCAPE * (strlen(text) + 2);
    char *escaped = malloc(size);
    return escaped ? message_escape(text, escaped, size) : NULL;
}

void print_escaped(const char *text)
{
    AUTO_FREE char *escaped = escape(text);
    fputs(escaped ? escaped : "?", stdout);
}

void json_set_bytes(json_t *object, const char *key, const char *text)
{
    if (json_object_set_new(object, key, json_string(text)) == 0)
        return;
    AUTO_FREE char *escaped = escape(text);
    AUTO_FREE char *hex = malloc(2 * strlen(text) + 1);
    char hex_key[64];
    snprintf(hex_key, sizeof(hex_key), "%s_hex", key);
    if (hex)
        hex_encode(text, strlen(text), hex);
    json_object_set_new(object, key, json_string(escaped));
    json_object_set_new(object, hex_key, json_string(hex));
}

void json_set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

json_t *json_of_backup(const struct backup_summary *summary)
{
    json_t *facts = json_object();
    json_set_bytes(facts, "name", summary->push.name);
    json_set_bytes(facts, "id", summary->push.id);
    json_set_bytes(facts, "kind", backup_kind_name(summary->kind));
    json_set_bytes(facts, "host", summary->host);
    json_set_bytes(facts, "source", summary->source);
    json_set_bytes(facts, "started", format_time(summary->started).text);
    json_set_bytes(facts, "finished", format_time(summary->finished).text);
    json_set_count(facts, "entries", summary->entries);
    json_set_count(facts, "bytes", summary->bytes);
    json_set_count(facts, "stored_bytes", summary->stored_bytes);
    json_set_count(facts, "changed", summary->changed);
    json_set_count(facts, "unreadable", summary->unreadable);
    return facts;
}

struct contents_text format_contents(enum backup_kind kind, uint64_t entries, uint64_t bytes)
{
    struct contents_text result;
    if (kind == BACKUP_TREE)
        snprintf(result.text, sizeof(result.text), "%" PRIu64 " %s, %s", entries,
                 entries == 1 ? "entry" : "entries", format_size(bytes).text);
    else
        snprintf(result.text, sizeof(result.text), "%s", format_size(bytes).text);
    return result;
}
