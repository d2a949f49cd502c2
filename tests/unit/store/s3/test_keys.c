#include "unit.h"

#include <errno.h>
#include <string.h>

#include "base/arith.h"
#include "base/clock.h"
#include "store/s3/keys.h"
#include "store/s3/timestamp.h"

TEST(test_times_are_read_in_any_zone)
{
    static const char *const same[] = {"2013-05-24T00:00:00Z", "2013-05-24T00:00:00.250Z",
                                       "2013-05-24T02:00:00+02:00", "2013-05-23T19:00:00-0500",
                                       "2013-05-24 00:00:00UTC"};
    int64_t time;
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_true(timestamp_parse(same[i], &time));
        assert_int_equal(time, 1369353600 * SECOND);
    }
    assert_false(timestamp_parse("2013-05-24", &time));
    assert_false(timestamp_parse("2013-05-24T00:00:00Z and more", &time));
}

TEST(test_keys_are_read_from_json_and_trimmed)
{
    struct keys keys;
    const char *json = "{\"AccessKeyId\": \" id\", \"SecretAccessKey\": \"secret\\n\", "
                       "\"Token\": \"token\", \"Expiration\": \"1970-01-01T00:01:00Z\"}";
    assert_int_equal(keys_from_json(&keys, json, "here", &(struct failure){""}), 0);
    assert_true(keys_equal(&keys, &(struct keys){"id", "secret", "token"}));
    assert_int_equal(keys.expires, 60 * SECOND);
}

TEST(test_bad_keys_are_refused_unseen)
{
    static const char *const texts[] = {
        "hunter2",
        "{\"SecretAccessKey\": \"hunter2\"}",
        "{\"AccessKeyId\": \"a\", \"SecretAccessKey\": \"b\", \"Token\": \"hunter2\\r\\nx: y\"}",
        "{\"AccessKeyId\": \"a\", \"SecretAccessKey\": \"b\", \"Expiration\": \"hunter2\"}",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct keys keys;
        struct failure why;
        assert_int_equal(keys_from_json(&keys, texts[i], "here", &why), -EINVAL);
        assert_null(strstr(why.text, "hunter"));
    }
}

TEST(test_a_secret_is_hidden_wherever_it_occurs)
{
    char text[] = "topsecret is wrong: topsecrettopsecret";
    hide_secret(text, "");
    hide_secret(text, "topsecret");
    assert_string_equal(text, "*** is wrong: ******");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_times_are_read_in_any_zone),
        cmocka_unit_test(test_keys_are_read_from_json_and_trimmed),
        cmocka_unit_test(test_bad_keys_are_refused_unseen),
        cmocka_unit_test(test_a_secret_is_hidden_wherever_it_occurs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
