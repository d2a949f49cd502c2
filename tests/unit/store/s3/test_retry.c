#include "unit.h"

#include "base/clock.h"
#include "store/s3/keyring.h"
#include "store/s3/retry.h"

TEST(test_replies_are_judged_by_code_and_then_by_status)
{
    static const struct {
        int status;
        enum fault fault;
        const char *code;
    } replies[] = {
        {500, FAULT_PASSING, ""},
        {503, FAULT_PASSING, "SlowDown"},
        {429, FAULT_PASSING, ""},
        {409, FAULT_PASSING, "ConditionalRequestConflict"},
        {400, FAULT_PASSING, "RequestTimeout"},
        {400, FAULT_PASSING, "IncompleteBody"},
        {200, FAULT_PASSING, "InternalError"},
        {400, FAULT_EXPIRED, "ExpiredToken"},
        {403, FAULT_REFUSED, ""},
        {403, FAULT_REFUSED, "SignatureDoesNotMatch"},
        {200, FAULT_FINAL, "InvalidPart"},
        {400, FAULT_FINAL, "EntityTooSmall"},
        {404, FAULT_FINAL, "NoSuchKey"},
        {412, FAULT_FINAL, "PreconditionFailed"},
        {501, FAULT_FINAL, "NotImplemented"},
        {507, FAULT_FINAL, "XMinioStorageFull"},
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++)
        assert_int_equal(retry_classify(replies[i].status, replies[i].code), replies[i].fault);
}

TEST(test_waits_grow_to_a_ceiling_and_add_up_to_the_patience)
{
    const int64_t start = 77 * SECOND, patience = 3600 * SECOND;
    struct retry retry = {0};
    int64_t now = start, longest = 0;
    for (int64_t wait; (wait = retry_next(&retry, FAULT_PASSING, patience, now, 1023)) >= 0;) {
        assert_true(wait >= longest || now + wait == start + patience);
        longest = max_u64(longest, wait);
        now += wait;
    }
    assert_int_equal(now, start + patience);
    assert_in_range(longest, 19 * SECOND, 20 * SECOND);
}

TEST(test_chance_spreads_the_waits)
{
    int64_t shortest = retry_next(&(struct retry){0}, FAULT_PASSING, SECOND, 0, 0);
    int64_t longest = retry_next(&(struct retry){0}, FAULT_PASSING, SECOND, 0, UINT32_MAX);
    assert_int_equal(shortest, 25 * MILLISECOND);
    assert_in_range(longest, 49 * MILLISECOND, 50 * MILLISECOND);
}

TEST(test_final_faults_and_no_patience_mean_no_retry)
{
    assert_int_equal(retry_next(&(struct retry){0}, FAULT_FINAL, SECOND, 0, 0), -1);
    assert_int_equal(retry_next(&(struct retry){0}, FAULT_PASSING, 0, 0, 0), -1);
}

TEST(test_a_mended_refusal_is_retried_at_once_but_not_for_ever)
{
    struct retry retry = {0};
    assert_int_equal(retry_next(&retry, FAULT_REFUSED, 0, 0, 0), 0);
    assert_int_equal(retry_next(&retry, FAULT_REFUSED, 0, 0, 0), 0);
    assert_int_equal(retry_next(&retry, FAULT_REFUSED, 0, 0, 0), -1);
}

TEST(test_keys_are_renewed_ahead_of_their_expiry_but_not_in_a_spin)
{
    assert_int_equal(keyring_renewal_time(0, 5 * SECOND), INT64_MAX);
    assert_int_equal(keyring_renewal_time(3600 * SECOND, 0), 3300 * SECOND);
    assert_int_equal(keyring_renewal_time(60 * SECOND, 0), 30 * SECOND);
    assert_int_equal(keyring_renewal_time(SECOND, 9 * SECOND), 10 * SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replies_are_judged_by_code_and_then_by_status),
        cmocka_unit_test(test_waits_grow_to_a_ceiling_and_add_up_to_the_patience),
        cmocka_unit_test(test_chance_spreads_the_waits),
        cmocka_unit_test(test_final_faults_and_no_patience_mean_no_retry),
        cmocka_unit_test(test_a_mended_refusal_is_retried_at_once_but_not_for_ever),
        cmocka_unit_test(test_keys_are_renewed_ahead_of_their_expiry_but_not_in_a_spin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
