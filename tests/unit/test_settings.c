/* Settings as people type them. */
#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/broker.h"
#include "outboxd/pg/db.h"
#include "unit.h"

#include <stdlib.h>
#include <unistd.h>

static void test_durations_need_a_unit(void **state)
{
    (void)state;
    static const char *const wrong[] = {"",   "5",    "s",     "-1s",  "1.s",
                                        "1M", "1h30", "30m1h", "1m1m", "123456789d"};
    int64_t ms = -1;
    assert_true(clock_parse_duration("0", &ms) && ms == 0);
    assert_true(clock_parse_duration("250ms", &ms) && ms == 250);
    assert_true(clock_parse_duration("1.5 m", &ms) && ms == 90000);
    assert_true(clock_parse_duration("7d", &ms) && ms == 604800000);
    assert_true(clock_parse_duration("1h30m", &ms) && ms == 5400000);
    assert_true(clock_parse_duration("1 Week 2 SECS", &ms) && ms == 604802000);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(clock_parse_duration(wrong[i], &ms));
}

static void test_durations_are_shown_as_they_are_typed(void **state)
{
    (void)state;
    static const char *const shown[] = {"250ms", "53.5s", "1m", "1m17s", "1h", "2h5m", "1.5d", "30d"};
    char text[CLOCK_DURATION_SIZE];
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        int64_t ms = 0;
        assert_true(clock_parse_duration(shown[i], &ms));
        assert_string_equal(clock_format_duration(ms, text), shown[i]);
    }
    assert_string_equal(clock_format_duration(3599700, text), "1h");
}

static void test_times_are_read_across_a_change_of_day(void **state)
{
    (void)state;
    int64_t us = 0;
    assert_true(clock_parse_time("2024-02-29T23:59:59.5Z", &us) && us == 1709251199500000);
    assert_true(clock_parse_time("2024-03-01T00:00:00Z", &us) && us == 1709251200000000);
    assert_true(clock_parse_time("2024-03-01T01:01:01Z", &us) && us == 1709254861000000);
    for (int twice = 0; twice < 2; twice++)
        assert_false(clock_parse_time("2023-02-29T00:00:00Z", &us));
    assert_false(clock_parse_time("2024-3-01T00:00:00Z", &us));
    assert_false(clock_parse_time("2024-03-01T00:00:60Z", &us));
    char text[CLOCK_TIME_SIZE];
    assert_true(clock_parse_time("0044-03-15T12:00:07.000120999Z", &us));
    clock_format_time(us, text);
    assert_string_equal(text, "0044-03-15T12:00:07.000120Z");
}

static void test_database_urls_mean_what_was_typed(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"postgres://u:p@ss/w#1@h:5/d", "postgresql://u:p%40ss%2Fw%231@h:5/d"},
        {"postgres://u:100%@h/d\n", "postgresql://u:100%25@h/d"},
        {"postgres://u:a%40b@h/d?application_name=x@y", "postgresql://u:a%40b@h/d?application_name=x@y"},
        {"postgres://u:a?b=c@h/d", "postgresql://u:a%3Fb%3Dc@h/d"},
        {"postgres://u:a/b?c=d@h", "postgresql://u:a%2Fb%3Fc%3Dd@h"},
        {"postgres://h:5?user=me@corp&sslrootcert=/ca", "postgresql://h:5?user=me@corp&sslrootcert=/ca"},
        {"postgres://[::1]/d?user=me@corp", "postgresql://[::1]/d?user=me@corp"},
        {"postgres://me@corp:pw@h/d", "postgresql://me%40corp:pw@h/d"},
        {"postgres://h/d@x", "postgresql://h/d@x"},
        {" jdbc:postgresql://h/d?user=u", "postgresql://h/d?user=u"},
        {"postgresql+psycopg://u@h/d", "postgresql://u@h/d"},
        {"host=h password='a://b@c'", "host=h password='a://b@c'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer url = {0};
        db_normalize_url(cases[i][0], &url);
        assert_string_equal(url.data, cases[i][1]);
        buffer_free(&url);
    }
}

static void test_nats_addresses_mean_what_was_typed(void **state)
{
    (void)state;
    struct broker_address at[BROKER_ADDRESSES_MAX];
    struct error error;
    assert_int_equal(
        broker_parse_urls("TLS://u:a,b@c%21@one:1/, nats://token@[::1] ,three:3,four", at, &error), 4);
    assert_true(at[0].tls && at[0].port == 1 && !at[1].tls && at[1].port == 4222 && at[2].port == 3);
    assert_string_equal(at[0].password.data, "a,b@c!");
    assert_string_equal(at[0].host, "one");
    assert_string_equal(at[1].user.data, "token");
    assert_string_equal(at[1].host, "::1");
    assert_string_equal(at[3].host, "four");
    for (size_t i = 0; i < 4; i++)
        broker_address_free(&at[i]);

    assert_int_equal(broker_parse_urls("nats://one:1, nats://u:p@two", at, &error), 2);
    assert_true(at[0].port == 1 && at[0].user.length == 0);
    assert_string_equal(at[1].password.data, "p");
    broker_address_free(&at[1]);

    assert_int_equal(broker_parse_urls("nats://u:p@one,u:p@two", at, &error), 2);
    broker_address_free(&at[0]);
    broker_address_free(&at[1]);
    assert_int_equal(broker_parse_urls("nats://u:my@secret,has,commas@host", at, &error), 0);
    assert_true(strstr(error.text, "%2C") != NULL && strstr(error.text, "secret") == NULL);

    static const char *const wrong[] = {" , ",      "http://h", "u:secret@",
                                        "h:secret", "h:70000",  "[::1",
                                        "'h'",      "h/x",      "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(broker_parse_urls(wrong[i], at, &error), 0);
        assert_true(error.kind == ERROR_USAGE && strstr(error.text, "secret") == NULL);
    }
}

/* Returns the secret, or the error. */
static const char *read_saved(const char *content, size_t length)
{
    static struct error error;
    char path[] = "/tmp/outboxd-secret-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(write(file, content, length), length);
    close(file);
    struct buffer value = {0};
    if (secret_read(&(struct secret){.flag = "token", .file = path}, &value, &error))
        error_set(&error, ERROR_NONE, "%s", buffer_text(&value));
    secret_forget(&value);
    unlink(path);
    return error.text;
}

#define SAVED(content) read_saved(content, sizeof(content) - 1)

static void test_secret_files_are_read_as_editors_save_them(void **state)
{
    (void)state;
    assert_string_equal(SAVED("p w "), "p w ");
    assert_string_equal(SAVED("\xef\xbb\xbfpw\r\n\r\n"), "pw");
    assert_string_equal(SAVED("\xff\xfep\0\xe9\0\r\0\n\0"), "p\xc3\xa9");
    assert_non_null(strstr(SAVED("\n"), "it is empty"));
    assert_non_null(strstr(SAVED("one\ntwo\n"), "more than one line"));
    assert_non_null(strstr(SAVED("p\0w\0"), "NUL byte"));
    assert_non_null(strstr(SAVED("\xff\xfep"), "not valid UTF-16"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_durations_need_a_unit),
        cmocka_unit_test(test_durations_are_shown_as_they_are_typed),
        cmocka_unit_test(test_times_are_read_across_a_change_of_day),
        cmocka_unit_test(test_database_urls_mean_what_was_typed),
        cmocka_unit_test(test_nats_addresses_mean_what_was_typed),
        cmocka_unit_test(test_secret_files_are_read_as_editors_save_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
