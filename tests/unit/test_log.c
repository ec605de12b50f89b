/* Folding. The clock is this file's, so that 30 s can pass at once. */
#include "outboxd/base/buffer.h"
#include "outboxd/base/log.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

static time_t now_s = 1000;

int clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = (struct timespec){.tv_sec = now_s};
    return 0;
}

/* Runs `logging` with standard error in memory, and returns the number of lines. */
static int capture(void (*logging)(void), char text[static 16384])
{
    int original = dup(STDERR_FILENO);
    int captured = memfd_create("log", 0);
    dup2(captured, STDERR_FILENO);
    logging();
    dup2(original, STDERR_FILENO);
    ssize_t length = pread(captured, text, 16383, 0);
    close(captured);
    close(original);
    assert_true(length >= 0);
    text[length] = '\0';
    int lines = 0;
    for (const char *c = text; *c != '\0'; c++)
        lines += *c == '\n';
    return lines;
}

static void log_one_outage(void)
{
    for (int second = 0; second <= 30; second++, now_s++)
        log_warn("%s is down", "NATS");
}

static void a_repeat_comes_back_after_30_s_with_its_count(void **state)
{
    (void)state;
    char text[16384];
    log_configure(LOG_INFO, LOG_FORMAT_JSON);
    assert_int_equal(capture(log_one_outage, text), 2);
    assert_non_null(strstr(text, "\"NATS is down\"}\n{"));
    assert_non_null(strstr(text, "\"NATS is down\",\"folded\":29}\n"));
}

static void log_a_flood(void)
{
    for (int i = 0; i < 1000; i++)
        log_warn("parked %d", i);
    log_warn("something else");
    log_error("parked %d", 0);
    now_s += 30;
    log_warn("parked %d", 1000);
}

static void a_flood_is_capped_and_hides_nothing_else(void **state)
{
    (void)state;
    char text[16384];
    log_configure(LOG_INFO, LOG_FORMAT_TEXT);
    assert_int_equal(capture(log_a_flood, text), 20 + 3);
    assert_non_null(strstr(text, "warn  something else\n"));
    assert_non_null(strstr(text, "error parked 0\n"));
    assert_non_null(strstr(text, "parked 1000 (980 more like it were not shown)\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeat_comes_back_after_30_s_with_its_count),
        cmocka_unit_test(a_flood_is_capped_and_hides_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
