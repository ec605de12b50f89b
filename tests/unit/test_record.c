/* Properties of the records that verify makes from messages, and of its memory of order. */
#include "outboxd/base/memory.h"
#include "outboxd/format/message.h"
#include "outboxd/nats/reader.h"
#include "outboxd/verify/record.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    ROUNDS = 3000
};

static char source_text[] = "/s";
static struct buffer source = {source_text, sizeof source_text - 1, sizeof source_text};
static const struct record_filter everything = {.sources = &source, .source_count = 1};

static uint64_t draw(uint64_t below)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (state >> 20) % below;
}

static void draw_name(char name[32])
{
    static const char letters[] = "ab %\":\\-.Nats\xc3\xa9";
    size_t length = 1 + draw(31);
    for (size_t i = 0; i < length; i++)
        name[i] = letters[draw(sizeof letters - 1)];
    name[length] = '\0';
}

struct sample {
    uint8_t event_id[UUID_BYTES];
    char type[32], id[32], event_type[32];
    char body[2048];
    struct envelope envelope;
    struct buffer headers;
    struct record_message message;
};

static void draw_sample(struct sample *sample)
{
    for (size_t i = 0; i < UUID_BYTES; i++)
        sample->event_id[i] = (uint8_t)draw(256);
    draw_name(sample->type);
    draw_name(sample->id);
    draw_name(sample->event_type);
    memset(sample->body, 'x', sizeof sample->body);
    sample->envelope = (struct envelope){.event_id = sample->event_id,
                                         .generation = (int)draw(3),
                                         .epoch = 1,
                                         .aggregate_seq = 1 + (int64_t)draw(UINT64_C(1) << 40),
                                         .created_us = (int64_t)draw(UINT64_C(1) << 43) * 500,
                                         .aggregate_type = sample->type,
                                         .aggregate_id = sample->id,
                                         .event_type = sample->event_type,
                                         .headers = draw(2) ? "{\"bb\": \"1\", \"ce-a\": \"x y\"}" : NULL,
                                         .source_header = source_text};
    buffer_clear(&sample->headers);
    message_add_headers(&sample->headers, &sample->envelope);
    buffer_add_text(&sample->headers, "\r\n");
    sample->message = (struct record_message){1, sample->headers.data, sample->headers.length, sample->body,
                                              1 + draw(sizeof sample->body)};
}

static void assert_span(const struct buffer *bytes, struct record_span span, const char *text)
{
    assert_int_equal(span.length, strlen(text));
    assert_memory_equal(bytes->data + span.offset, text, span.length);
}

static void test_a_record_has_the_identity_that_was_sent(void **state)
{
    (void)state;
    struct sample sample = {0};
    struct buffer bytes = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct record record;
        draw_sample(&sample);
        struct record_filter filter = {&source, 1, sample.type, sample.id};
        assert_int_equal(record_add(&bytes, &sample.message, &filter, &record), RECORD_ADDED);
        assert_memory_equal(record.event_id, sample.event_id, UUID_BYTES);
        assert_int_equal(record.generation, sample.envelope.generation);
        assert_int_equal(record.aggregate_seq, sample.envelope.aggregate_seq);
        assert_int_equal(record.created_us, sample.envelope.created_us);
        assert_span(&bytes, record.aggregate_type, sample.type);
        assert_span(&bytes, record.aggregate_id, sample.id);

        size_t length = bytes.length;
        filter.aggregate_id = "another";
        assert_int_equal(record_add(&bytes, &sample.message, &filter, &record), RECORD_OTHER_AGGREGATE);
        filter.source_count = 0;
        assert_int_equal(record_add(&bytes, &sample.message, &filter, &record), RECORD_OTHER_SOURCE);
        assert_int_equal(bytes.length, length);
    }
    buffer_free(&bytes);
    buffer_free(&sample.headers);
}

static void test_any_changed_byte_changes_the_record(void **state)
{
    (void)state;
    struct sample sample = {0};
    struct buffer before = {0};
    struct buffer after = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct record record;
        draw_sample(&sample);
        buffer_clear(&before);
        buffer_clear(&after);
        record_add(&before, &sample.message, &everything, &record);
        /* Past the first line, which is for the broker. */
        size_t first = strcspn(sample.headers.data, "\n") + 1;
        if (draw(4) == 0)
            sample.body[draw(sample.message.body_length)] = '~';
        else
            sample.headers.data[first + draw(sample.headers.length - first)] = '~';
        record_add(&after, &sample.message, &everything, &record);
        assert_true(before.length != after.length || memcmp(before.data, after.data, before.length) != 0);
    }
    buffer_free(&before);
    buffer_free(&after);
    buffer_free(&sample.headers);
}

/* A decoded line break would let a name pass for two fields. */
static void test_fields_cannot_borrow_from_each_other(void **state)
{
    (void)state;
    struct sample sample = {0};
    struct buffer bytes = {0};
    struct record record;
    draw_sample(&sample);
    sample.envelope.aggregate_id = "a\nb";
    buffer_clear(&sample.headers);
    message_add_headers(&sample.headers, &sample.envelope);
    const struct record_message message = {1, sample.headers.data, sample.headers.length, "", 0};
    assert_int_equal(record_add(&bytes, &message, &everything, &record), RECORD_ADDED);
    assert_int_equal(bytes.data[UUID_BYTES + sizeof record.created_us], '?');
    buffer_free(&bytes);
    buffer_free(&sample.headers);
}

static void test_any_bytes_give_a_bounded_record(void **state)
{
    (void)state;
    static const char *const pieces[] = {
        "ce-source: /s\r\n", "ce-id:", "ce-subject: ", "ce-time", "ce-x:%", ":", "\r\n", "\n", " ", "%",
        "9999999999",        "\"",     "h: 1\r\n"};
    for (int round = 0; round < ROUNDS; round++) {
        struct buffer text = {0};
        struct buffer bytes = {0};
        buffer_add_text(&text, pieces[0]);
        for (uint64_t count = draw(900); count > 0; count--) {
            char byte = (char)draw(256);
            buffer_add(&text, &byte, draw(8) == 0);
            buffer_add_text(&text, pieces[draw(COUNT_OF(pieces))]);
        }
        /* In a block of its exact size, so that a sanitizer sees any read past it. */
        char *exact = memcpy(memory_zeroed(1, text.length), text.data, text.length);
        const struct record_message message = {1, exact, text.length, "", 0};
        struct record record;
        if (record_add(&bytes, &message, &everything, &record) == RECORD_ADDED) {
            assert_int_equal(record.whole.length, bytes.length);
            assert_in_range(bytes.length, 1, 8 * text.length + 200);
            assert_in_range(record.aggregate_id.length, 0, 255);
        }
        free(exact);
        buffer_free(&text);
        buffer_free(&bytes);
    }
}

/* Returns how many messages truly followed their predecessors, and were not seen to. */
static int64_t count_forgotten(uint32_t aggregates, int messages)
{
    struct last_seen *last_seen = last_seen_new();
    int64_t *last = memory_zeroed(aggregates, sizeof *last);
    int64_t forgotten = 0;
    for (int i = 0; i < messages; i++) {
        uint32_t aggregate = (uint32_t)draw(aggregates);
        struct record record = {.aggregate_seq = last[aggregate] + (draw(5) == 0 ? 2 : 1),
                                .aggregate_id = {0, sizeof aggregate}};
        bool follows;
        last_seen_note(last_seen, (const char *)&aggregate, &record, 1, &follows);
        bool truly = record.aggregate_seq == last[aggregate] + 1;
        assert_true(truly || !follows);
        forgotten += truly && !follows;
        last[aggregate] = record.aggregate_seq;
    }
    free(last);
    last_seen_free(last_seen);
    return forgotten;
}

static void test_last_seen_may_forget_but_never_invent_a_predecessor(void **state)
{
    (void)state;
    assert_int_equal(count_forgotten(1000, 50000), 0);
    assert_true(count_forgotten(1000000, 2000000) > 0);
}

static void test_reply_subjects_give_their_numbers(void **state)
{
    (void)state;
    struct stored_message message;
    int64_t consumer_seq;
    for (int round = 0; round < ROUNDS; round++) {
        char reply[200];
        int64_t number = (int64_t)(draw(UINT64_C(1) << 43) << draw(20));
        snprintf(reply, sizeof reply, "$JS.ACK.%sS.c.1.%" PRId64 ".7.%" PRId64 ".0", draw(2) ? "_.hash." : "",
                 number, number);
        assert_true(reader_parse_reply(reply, &message, &consumer_seq));
        assert_int_equal(message.stream_seq, number);
        assert_int_equal(message.stored_us, number / 1000);
        assert_int_equal(consumer_seq, 7);
    }
    assert_false(reader_parse_reply("$JS.ACK.S.c.1.9999999999999999999.7.1.0", &message, &consumer_seq));
    assert_false(reader_parse_reply("$JS.ACK.S.c.1.18446744073709551617.7.1.0", &message, &consumer_seq));
    assert_false(reader_parse_reply("$JS.ACK.S.c.1..7.1.0", &message, &consumer_seq));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_record_has_the_identity_that_was_sent),
        cmocka_unit_test(test_any_changed_byte_changes_the_record),
        cmocka_unit_test(test_fields_cannot_borrow_from_each_other),
        cmocka_unit_test(test_any_bytes_give_a_bounded_record),
        cmocka_unit_test(test_last_seen_may_forget_but_never_invent_a_predecessor),
        cmocka_unit_test(test_reply_subjects_give_their_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
