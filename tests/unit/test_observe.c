/* The parsers and encoders behind the metrics, status and doctor. */
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxd/doctor/doctor.h"
#include "outboxd/format/message.h"
#include "outboxd/http/http.h"
#include "outboxd/http/metrics.h"
#include "outboxd/nats/greeting.h"
#include "outboxd/status/status.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define ROUNDS 20000

static unsigned below(size_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)((state >> 33) % bound);
}

static void add_some(struct buffer *out, const char *const *pieces, size_t kinds, unsigned count,
                     const char *separator)
{
    buffer_clear(out);
    for (unsigned i = 0; i < count; i++)
        buffer_printf(out, "%s%s", i > 0 ? separator : "", pieces[below(kinds)]);
}

static void an_accepted_address_prints_back_as_it_was(void **state)
{
    (void)state;
    static const char *const pieces[] = {"[",  "]",     ":", ":", "::1", "a", ".",
                                         "80", "65535", "7", "/", " ",   "%"};
    struct buffer text = {0};
    int accepted = 0;
    for (int round = 0; round < 10 * ROUNDS; round++) {
        struct http_address address;
        struct error error = {0};
        char again[300];
        add_some(&text, pieces, COUNT_OF(pieces), 1 + below(6), "");
        if (!http_parse_address(text.data, &address, &error)) {
            assert_int_equal(error.kind, ERROR_USAGE);
            continue;
        }
        accepted++;
        assert_in_range(address.port, 1, 65535);
        bool bracketed = text.data[0] == '[';
        snprintf(again, sizeof again, "%s%s%s:%d", bracketed ? "[" : "",
                 text.data[0] == ':' ? "" : address.host, bracketed ? "]" : "", address.port);
        assert_string_equal(again, text.data);
    }
    assert_true(accepted > 100);
    buffer_free(&text);
}

static void a_label_value_reads_back_and_stays_on_its_line(void **state)
{
    (void)state;
    static const char *const pieces[] = {"\"", "\\", "\n", "n", "é", "}", ",", "\xff"};
    struct buffer text = {0}, label = {0}, read = {0};
    for (int round = 0; round < ROUNDS; round++) {
        add_some(&text, pieces, COUNT_OF(pieces), 1 + below(8), "");
        buffer_clear(&label);
        buffer_clear(&read);
        metrics_add_label_value(&label, text.data);
        assert_null(strchr(label.data, '\n'));
        assert_true(text_is_utf8(label.data, label.length));
        const char *c = label.data + 1;
        for (; *c != '"'; c++) {
            bool escaped = *c == '\\';
            c += escaped;
            buffer_add(&read, escaped && *c == 'n' ? "\n" : *c == '?' ? "\xff" : c, 1);
        }
        assert_string_equal(c, "\"");
        assert_string_equal(read.data, text.data);
    }
    buffer_free(&text);
    buffer_free(&label);
    buffer_free(&read);
}

static void stale_figures_are_left_out_and_their_age_stays(void **state)
{
    (void)state;
    cJSON *status = cJSON_Parse("{\"backlog\": {\"events\": 12345678901}, \"publishers\": [1]}");
    struct metrics_input input = {
        .stats = &(struct stats){0}, .status = status, .status_age_ms = METRICS_STALE_MS};
    struct buffer text = {0};
    metrics_print(&input, &text);
    assert_non_null(strstr(text.data, "\noutboxd_backlog_events 12345678901\n"));
    assert_non_null(strstr(text.data, "\noutboxd_publishers 1\n"));
    input.status_age_ms++;
    buffer_clear(&text);
    metrics_print(&input, &text);
    assert_null(strstr(text.data, "\noutboxd_backlog_events "));
    assert_null(strstr(text.data, "\noutboxd_publishers "));
    assert_non_null(strstr(text.data, "\noutboxd_status_age_seconds 30.001\n"));
    buffer_free(&text);
    cJSON_Delete(status);
}

static void quantiles_interpolate_within_their_bucket(void **state)
{
    (void)state;
    int64_t buckets[STATS_DELAY_BUCKETS] = {0};
    assert_true(metrics_quantile_us(buckets, 0.5) == -1);
    buckets[3] = 100; /* 5 to 10 ms */
    assert_int_equal(metrics_quantile_us(buckets, 0.5), 7500);
    buckets[STATS_DELAY_BUCKETS - 1] = 100;
    assert_int_equal(metrics_quantile_us(buckets, 0.5), 10000);
    assert_int_equal(metrics_quantile_us(buckets, 0.99), 600000000);
}

static void versions_compare_by_number_and_a_cut_greeting_is_refused(void **state)
{
    (void)state;
    struct greeting greeting;
    char line[100];
    for (int round = 0; round < ROUNDS; round++) {
        unsigned major = 1 + below(999), minor = below(1000), patch = below(1000);
        size_t length = (size_t)snprintf(line, sizeof line, "INFO {\"version\":\"%u.%u.%u%s\"}", major, minor,
                                         patch, below(2) != 0 ? "-RC.1" : "");
        assert_true(greeting_parse(line, length, &greeting));
        assert_int_equal(greeting.version, GREETING_VERSION(major, minor, patch));
        assert_false(greeting_parse(line, below(length), &greeting));
    }
    static const char *const bad[] = {"INFO {}",
                                      "INFO []",
                                      "PING",
                                      "INFO {\"version\":2}",
                                      "INFO {\"version\":\"2.9\"}",
                                      "INFO {\"version\":\"99999999999.0.0\"}"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(greeting_parse(bad[i], strlen(bad[i]), &greeting));
}

static bool share_a_subject(const char *a, const char *b)
{
    for (unsigned parts = 1; parts <= 4; parts++) {
        for (unsigned choice = 0; choice < 1U << parts; choice++) {
            struct buffer subject = {0};
            for (unsigned i = 0; i < parts; i++)
                buffer_printf(&subject, "%s%s", i > 0 ? "." : "", (choice >> i & 1) != 0 ? "a" : "ab");
            bool shared = message_filter_covers(a, subject.data) && message_filter_covers(b, subject.data);
            buffer_free(&subject);
            if (shared)
                return true;
        }
    }
    return false;
}

static void filters_overlap_if_a_subject_matches_both(void **state)
{
    (void)state;
    static const char *const parts[] = {"a", "ab", "*"};
    struct buffer filters[2] = {{0}};
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < 2; i++) {
            add_some(&filters[i], parts, COUNT_OF(parts), 1 + below(3), ".");
            buffer_add_text(&filters[i], below(3) == 0 ? ".>" : "");
        }
        assert_int_equal(doctor_filters_overlap(filters[0].data, filters[1].data),
                         share_a_subject(filters[0].data, filters[1].data));
    }
    buffer_free(&filters[0]);
    buffer_free(&filters[1]);
}

static void the_filter_of_a_template_takes_in_its_subjects(void **state)
{
    (void)state;
    static const char *const parts[] = {"shop", "{aggregate_type}", "v-{aggregate_id}", "{event_type}",
                                        "{aggregate_type}{aggregate_id}"};
    static const char *const names[] = {"a", "a.b", "*", ">", "é x"};
    struct buffer pattern = {0}, filter = {0}, subject = {0};
    for (int round = 0; round < ROUNDS; round++) {
        const struct envelope envelope = {.aggregate_type = names[below(COUNT_OF(names))],
                                          .aggregate_id = names[below(COUNT_OF(names))],
                                          .event_type = names[below(COUNT_OF(names))]};
        add_some(&pattern, parts, COUNT_OF(parts), 1 + below(4), ".");
        buffer_clear(&filter);
        buffer_clear(&subject);
        doctor_add_subjects(&filter, pattern.data, below(2) != 0 ? envelope.aggregate_type : NULL);
        message_add_subject(&subject, pattern.data, &envelope);
        assert_true(message_filter_covers(filter.data, subject.data));
    }
    buffer_clear(&filter);
    doctor_add_subjects(&filter, "shop.{aggregate_type}.{aggregate_id}.x", "a b");
    assert_string_equal(filter.data, "shop.a%20b.*.x");
    buffer_free(&pattern);
    buffer_free(&filter);
    buffer_free(&subject);
}

static void ranges_name_the_same_lanes(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        unsigned lanes = below(1U << 16), named = 0;
        cJSON *numbers = cJSON_CreateArray();
        struct buffer text = {0};
        for (unsigned lane = 0; lane < 16; lane++) {
            if ((lanes >> lane & 1) != 0)
                cJSON_AddItemToArray(numbers, cJSON_CreateNumber(lane));
        }
        status_add_ranges(&text, numbers);
        for (char *c = text.data; c != NULL && *c != '\0'; c += *c == ',') {
            long first = strtol(c, &c, 10);
            long last = *c == '-' ? strtol(c + 1, &c, 10) : first;
            assert_false((named << 1 >> first & 1) != 0); /* a run is not split */
            for (; first <= last; first++)
                named |= 1U << first;
        }
        assert_int_equal(named, lanes);
        buffer_free(&text);
        cJSON_Delete(numbers);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_accepted_address_prints_back_as_it_was),
        cmocka_unit_test(a_label_value_reads_back_and_stays_on_its_line),
        cmocka_unit_test(stale_figures_are_left_out_and_their_age_stays),
        cmocka_unit_test(quantiles_interpolate_within_their_bucket),
        cmocka_unit_test(versions_compare_by_number_and_a_cut_greeting_is_refused),
        cmocka_unit_test(filters_overlap_if_a_subject_matches_both),
        cmocka_unit_test(the_filter_of_a_template_takes_in_its_subjects),
        cmocka_unit_test(ranges_name_the_same_lanes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
