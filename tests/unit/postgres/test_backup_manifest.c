#include "unit.h"

#include <jansson.h>

#include "base/cleanup.h"
#include "postgres/backup_manifest.h"

static void add(struct file_list *list, struct listed_file file)
{
    assert_int_equal(file_list_add(list, &file, &(struct failure){0}), 0);
}

/* Frees the list. */
static char *text_of(struct file_list *list)
{
    struct manifest_text text = manifest_text_begin(list, (struct wal_range){2, 0x28, 1ULL << 32});
    struct bytes whole = {0};
    for (struct slice part; whole.size < text.size;) {
        assert_int_equal(manifest_text_next(&text, &part, &(struct failure){0}), 0);
        bytes_print(&whole, "%.*s", (int)part.size, (const char *)part.data);
    }
    assert_int_equal(whole.size, text.size);
    manifest_text_free(&text);
    file_list_free(list);
    return (char *)whole.data;
}

static const char *member(json_t *manifest, size_t number, const char *key)
{
    json_t *file = json_array_get(json_object_get(manifest, "Files"), number);
    return json_string_value(json_object_get(file, key));
}

TEST(test_text_of_many_parts_lists_any_name_and_time)
{
    struct file_list list = {0};
    add(&list, (struct listed_file){"a\"\xff", 1, -5, 0});
    add(&list, (struct listed_file){"a", UINT64_C(1) << 40, INT64_MAX, 0});
    for (int at = 0; at < 2000; at++)
        add(&list, (struct listed_file){at % 2 ? "base/1/23" : "base/1/2", 0, at, 0xabababab});
    AUTO_FREE char *text = text_of(&list);
    json_auto_t *manifest = json_loads(text, 0, NULL);
    assert_string_equal(member(manifest, 0, "Encoded-Path"), "6122ff");
    assert_string_equal(member(manifest, 1, "Last-Modified"), "9999-12-31 23:59:59 GMT");
    assert_string_equal(member(manifest, 2001, "Path"), "base/1/23");
    assert_string_equal(member(manifest, 2001, "Last-Modified"), "1970-01-01 00:33:19 GMT");
    assert_string_equal(member(manifest, 2001, "Checksum"), "abababab");
    struct slice sealed = slice_of(text, strstr(text, "\"Manifest-Checksum") - text);
    assert_string_equal(json_string_value(json_object_get(manifest, "Manifest-Checksum")),
                        sha256_of(sealed).text);
}

TEST(test_twenty_million_relation_files_fit)
{
    struct file_list list = {0};
    for (int at = 0; at < 20000; at++) {
        char path[64];
        snprintf(path, sizeof(path), "pg_tblspc/16385/PG_15_202209061/5/%d", 1000000 + at);
        add(&list, (struct listed_file){path, 8192 * (at % 200), 1800000000 + at * 7, at});
    }
    assert_in_range(list.packed.size * 1000, 1, FILE_LIST_MAX_BYTES);
    file_list_free(&list);
}

static char *text_with(struct listed_file middle)
{
    struct file_list list = {0};
    add(&list, (struct listed_file){"map.old", 1, 1, 1});
    add(&list, middle);
    add(&list, (struct listed_file){"z", 1, 1, 1});
    return text_of(&list);
}

static int amend(char *text, struct listed_file file, char **amended)
{
    size_t size;
    AUTO_FCLOSE FILE *from = fmemopen(text, strlen(text), "r");
    AUTO_FCLOSE FILE *to = open_memstream(amended, &size);
    return backup_manifest_amend(from, to, &file);
}

TEST(test_amended_text_is_what_the_new_facts_would_have_given)
{
    struct listed_file now = {"map", 300, 4, 5};
    AUTO_FREE char *before = text_with((struct listed_file){"map", 2, 2, 2});
    AUTO_FREE char *expected = text_with(now);
    AUTO_FREE char *amended = NULL;
    AUTO_FREE char *unamended = NULL;
    assert_int_equal(amend(before, now, &amended), 0);
    assert_string_equal(amended, expected);
    assert_int_equal(amend(before, (struct listed_file){"ma"}, &unamended), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_of_many_parts_lists_any_name_and_time),
        cmocka_unit_test(test_twenty_million_relation_files_fit),
        cmocka_unit_test(test_amended_text_is_what_the_new_facts_would_have_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
