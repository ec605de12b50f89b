/* Known answers for the message format and for JetStream's replies. */
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/sender.h"
#include "unit.h"

#include <stdlib.h>

static const uint8_t id[UUID_BYTES] = {0x0b, 0x8f, 0x6c, 0x1e, 0x5a, 0x7d, 0x4c, 0x3b,
                                       0x9e, 0x21, 1,    2,    3,    4,    5,    6};
static const struct envelope envelope = {
    .event_id = id,
    .generation = 2,
    .epoch = 3,
    .aggregate_seq = 41,
    .created_us = 1709251199000042,
    .aggregate_type = "Billing::Invoice",
    .aggregate_id = "a b.é*",
    .event_type = "nats-paid.in full",
    .headers = "{\"traceparent\": \"00 x\", \"ce-tenant\": \"a b\"}",
    .source_header = "/outbox/app/1",
};

static void test_a_message_is_exactly_as_documented(void **state)
{
    (void)state;
    struct buffer out = {0};
    message_add_subject(&out, "outbox.{aggregate_type}.{event_type}.id-{aggregate_id}", &envelope);
    assert_string_equal(out.data, "outbox.Billing%3A%3AInvoice.nats-paid.in%20full.id-a%20b%2E%C3%A9%2A");
    buffer_clear(&out);
    message_add_headers(&out, &envelope);
    assert_string_equal(out.data, "Nats-Msg-Id: 0b8f6c1e-5a7d-4c3b-9e21-010203040506:2\r\n"
                                  "ce-generation: 2\r\n"
                                  "ce-specversion: 1.0\r\n"
                                  "ce-id: 0b8f6c1e-5a7d-4c3b-9e21-010203040506\r\n"
                                  "ce-source: /outbox/app/1\r\n"
                                  "ce-type: nats%2Dpaid.in%20full\r\n"
                                  "ce-time: 2024-02-29T23:59:59.000042Z\r\n"
                                  "ce-datacontenttype: application/json\r\n"
                                  "ce-aggregatetype: Billing::Invoice\r\n"
                                  "ce-subject: a%20b.%C3%A9*\r\n"
                                  "ce-aggregateseq: 41\r\n"
                                  "traceparent: 00 x\r\n"
                                  "ce-tenant: a%20b\r\n"
                                  "ce-epoch: 3");
    buffer_free(&out);
}

static void test_a_template_gives_its_filter(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"outbox.{aggregate_type}.{event_type}", NULL, "outbox.>"},
        {"outbox.{aggregate_type}.{event_type}", "a.b", "outbox.a%2Eb.>"},
        {"shop.v1.id-{aggregate_id}.x", NULL, "shop.v1.>"},
        {"all.in.one", NULL, "all.in.one"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        message_add_filter(&out, cases[i][0], cases[i][1]);
        assert_string_equal(out.data, cases[i][2]);
        buffer_free(&out);
    }
}

static void test_wildcards_cover_what_nats_says(void **state)
{
    (void)state;
    assert_true(message_filter_covers("a.>", "a.b.c") && message_filter_covers("a.*.c", "a.b.c"));
    assert_true(message_filter_covers(">", "a.>") && message_filter_covers("a.>", "a.*"));
    assert_false(message_filter_covers("a.>", "a") || message_filter_covers("a.*", "a.b.c"));
    assert_false(message_filter_covers("a.*", "a.>") || message_filter_covers("a.b", "a.bc"));
}

static void test_only_a_real_acknowledgement_counts_as_stored(void **state)
{
    (void)state;
    static const struct {
        const char *body;
        enum reply_kind kind;
        bool duplicate;
    } cases[] = {
        {"{\"stream\":\"S\",\"seq\":5000000000}", REPLY_STORED, false},
        {"{\"stream\":\"S\", \"domain\":\"hub\", \"seq\":5000000000,\"duplicate\": true}", REPLY_STORED,
         true},
        {"{\"stream\":\"S\",\"seq\":0,\"duplicate\":true}", REPLY_UNAVAILABLE, true},
        {"{\"stream\":\"S\",\"seq\":0}", REPLY_UNAVAILABLE, false},
        {"{\"error\":{\"err_code\":10077,\"description\":\"full\"},\"stream\":\"S\",\"seq\":9}",
         REPLY_UNAVAILABLE, false},
        {"{\"error\":{\"err_code\":10054},\"stream\":\"S\",\"seq\":0}", REPLY_REFUSED, false},
        {"{\"error\":{\"err_code\":10097}}", REPLY_REFUSED, false},
        {"+OK", REPLY_UNAVAILABLE, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reply reply;
        reply_parse(cases[i].body, strlen(cases[i].body), &reply);
        assert_int_equal(reply.kind, cases[i].kind);
        assert_int_equal(reply.duplicate, cases[i].duplicate);
        assert_true(reply.kind == REPLY_STORED
                        ? reply.stream_seq == 5000000000 && reply.stream_hash == reply_hash("S", 1)
                        : reply.reason != NULL);
        free(reply.reason);
    }
}

static void test_an_integer_is_printed_whole_and_read_back(void **state)
{
    (void)state;
    cJSON *object = cJSON_CreateObject();
    json_add_int(object, "max_age", 2592000000000000);
    char *text = cJSON_PrintUnformatted(object);
    assert_string_equal(text, "{\"max_age\":2592000000000000}");
    assert_int_equal(json_int(object, "max_age"), 2592000000000000);
    cJSON_free(text);
    cJSON_Delete(object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_message_is_exactly_as_documented),
        cmocka_unit_test(test_a_template_gives_its_filter),
        cmocka_unit_test(test_wildcards_cover_what_nats_says),
        cmocka_unit_test(test_only_a_real_acknowledgement_counts_as_stored),
        cmocka_unit_test(test_an_integer_is_printed_whole_and_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
