#include "store/s3/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "unit.h"

static const char *uncopyable;

static char *copy_unless_uncopyable(const char *text)
{
    return text_equal(text, uncopyable) ? NULL : strdup(text);
}

static int delete_without_memory_for(const char *text)
{
    uncopyable = text;
    struct http *http = http_create("bundle.pem");
    struct http_request request = {"DELETE", "file:///dev/null", .stall_time = 60 * SECOND};
    AUTO_HTTP_REPLY struct http_reply reply = {0};
    struct failure why;
    int error = http_exchange(http, &request, &reply, &why);
    http_destroy(http);
    return error;
}

TEST(test_a_request_is_not_sent_without_its_method_or_its_authorities)
{
    uncopyable = "";
    curl_global_init_mem(CURL_GLOBAL_DEFAULT, malloc, free, realloc, copy_unless_uncopyable,
                         calloc);
    assert_int_equal(delete_without_memory_for("something else"), 0);
    assert_int_equal(delete_without_memory_for("DELETE"), -ENOMEM);
    assert_int_equal(delete_without_memory_for("bundle.pem"), -ENOMEM);
    curl_global_cleanup();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_request_is_not_sent_without_its_method_or_its_authorities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
