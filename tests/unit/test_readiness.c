#include "outboxd/relay/readiness.h"
#include "unit.h"

/* Its check fails, and then it hears how the other publisher stands. */
static bool wants_lanes(struct readiness *readiness, bool other_fails, int64_t now_ms)
{
    struct peer_notes other = {0};
    other.streams[1] = (struct stream_note){
        .failing = other_fails, .failing_ms = other_fails ? now_ms : 0, .stored_ms = now_ms};
    readiness_take(readiness, 1, OUTCOME_UNREACHABLE, now_ms, now_ms);
    readiness_hear(readiness, &other, 1, now_ms);
    return readiness_wants_lanes(readiness, false);
}

static void lanes_do_not_return_to_a_failing_publisher_while_the_other_stalls_briefly(void **state)
{
    (void)state;
    struct readiness readiness = {0};
    readiness_use_stream(&readiness, 1, true);
    readiness_take(&readiness, 1, OUTCOME_PASSED, 1000, 1000);
    assert_true(wants_lanes(&readiness, false, 2000));
    assert_true(wants_lanes(&readiness, false, 3000));
    assert_false(wants_lanes(&readiness, false, 6000));
    assert_false(wants_lanes(&readiness, true, 7000));
    assert_false(wants_lanes(&readiness, true, 15000));
    assert_true(wants_lanes(&readiness, true, 30000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lanes_do_not_return_to_a_failing_publisher_while_the_other_stalls_briefly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
