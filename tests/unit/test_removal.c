#include "outboxd/base/json.h"
#include "outboxd/format/message.h"
#include "outboxd/nats/removal.h"
#include "unit.h"

#include <stdio.h>

/* Writes the nth of all subjects of up to three parts. Returns false if ">" is not its last part. */
static bool nth_subject(int n, char text[16])
{
    static const char *const parts[] = {"a", "bb", "*", ">"};
    int length = 0;
    for (n++; n > 0; n = (n - 1) / 4)
        length +=
            snprintf(text + length, (size_t)(16 - length), "%s%s", length > 0 ? "." : "", parts[(n - 1) % 4]);
    return strstr(text, ">.") == NULL;
}

static bool republishes_into(const char *destination, const char *filter)
{
    cJSON *from = cJSON_CreateObject();
    cJSON *to = cJSON_CreateObject();
    json_add_text(from, "name", "FROM");
    json_add_text(cJSON_AddObjectToObject(from, "republish"), "dest", destination);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(to, "subjects"), cJSON_CreateString(filter));
    bool related = removal_relation(to, from) != NULL;
    cJSON_Delete(from);
    cJSON_Delete(to);
    return related;
}

static void test_a_stream_is_related_exactly_if_it_takes_a_republished_subject(void **state)
{
    (void)state;
    enum {
        SUBJECTS = 4 + 16 + 64
    };
    char destination[16];
    char filter[16];
    char subject[16];
    for (int pair = 0; pair < SUBJECTS * SUBJECTS; pair++) {
        if (!nth_subject(pair / SUBJECTS, destination) || !nth_subject(pair % SUBJECTS, filter))
            continue;
        bool shared = false;
        for (int n = 0; n < SUBJECTS && !shared; n++)
            shared = nth_subject(n, subject) && strpbrk(subject, "*>") == NULL &&
                     message_filter_covers(destination, subject) && message_filter_covers(filter, subject);
        assert_int_equal(republishes_into(destination, filter), shared);
    }
}

static void test_what_a_transform_fills_in_can_be_anything(void **state)
{
    (void)state;
    assert_true(republishes_into("a.{{split(1,-)}}", "a.b.c"));
    assert_true(republishes_into("$1.x", "b.x"));
    assert_false(republishes_into("a.{{wildcard(1)}}", "b.>"));
    assert_false(republishes_into("", "a"));
    assert_false(republishes_into("a..", "a."));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stream_is_related_exactly_if_it_takes_a_republished_subject),
        cmocka_unit_test(test_what_a_transform_fills_in_can_be_anything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
