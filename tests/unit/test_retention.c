/* Reading a consumer's position: in doubt, it must be too low and never too high. */
#include "outboxd/retention/retention.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static cJSON *describe(int floor, int delivered, int unacknowledged, int pending, bool filtered)
{
    char text[300];
    snprintf(text, sizeof text,
             "{\"ack_floor\":{\"stream_seq\":%d},\"delivered\":{\"stream_seq\":%d},\"num_ack_pending\":%d,"
             "\"num_pending\":%d,\"config\":{\"filter_subject\":\"%s\"}}",
             floor, delivered, unacknowledged, pending, filtered ? "a.>" : "");
    return cJSON_Parse(text);
}

/* Every stream of six messages, each left out by the filter, acknowledged or not, read up to any point. */
static void test_the_position_never_passes_a_needed_message(void **state)
{
    (void)state;
    enum {
        LAST = 6
    };
    for (unsigned scene = 0; scene < (LAST + 1U) << 2 * LAST; scene++) {
        int read_up_to = (int)(scene >> 2 * LAST);
        int first_needed = LAST + 1;
        int floor = 0;
        int unacknowledged = 0;
        int pending = 0;
        bool filtered = false;
        for (int seq = 1; seq <= LAST; seq++) {
            bool matches = (scene >> (seq - 1) & 1) != 0;
            bool acknowledged = seq <= read_up_to && (scene >> (LAST + seq - 1) & 1) != 0;
            filtered |= !matches;
            if (matches && acknowledged && first_needed > LAST)
                floor = seq;
            if (!matches || acknowledged)
                continue;
            first_needed = first_needed > LAST ? seq : first_needed;
            unacknowledged += seq <= read_up_to;
            pending += seq > read_up_to;
        }
        cJSON *info = describe(floor, read_up_to, unacknowledged, pending, filtered);
        int64_t position = -1;
        assert_true(retention_consumer_place(info, LAST, &position));
        assert_in_range(position, first_needed > LAST ? LAST : floor, first_needed - 1);
        cJSON_Delete(info);
    }
}

static void test_messages_that_expired_unread_are_still_needed(void **state)
{
    (void)state;
    cJSON *info = describe(2, 2, 0, 0, false);
    int64_t position = -1;
    assert_true(retention_consumer_place(info, 9, &position));
    assert_int_equal(position, 2);
    cJSON_Delete(info);
}

static void test_a_partial_or_leaderless_answer_is_no_position(void **state)
{
    (void)state;
    static const char *const members[] = {"ack_floor", "num_ack_pending", "num_pending", NULL};
    int64_t position = 0;
    for (size_t i = 0; i < 4; i++) {
        cJSON *info = describe(0, 0, 0, 0, true);
        if (members[i] != NULL)
            cJSON_DeleteItemFromObject(info, members[i]);
        else
            cJSON_AddObjectToObject(info, "cluster");
        assert_false(retention_consumer_place(info, 9, &position));
        cJSON_Delete(info);
    }
    assert_false(retention_consumer_place(NULL, 9, &position));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_position_never_passes_a_needed_message),
        cmocka_unit_test(test_messages_that_expired_unread_are_still_needed),
        cmocka_unit_test(test_a_partial_or_leaderless_answer_is_no_position),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
