#include "outboxd/base/clock.h"

#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define MINUTE_LENGTH (sizeof "2026-01-31T12:00:" - 1)

/* Largest first, each with its short name first. sql/functions/duration.sql reads the same. */
static const struct {
    int64_t ms;
    const char *names[6];
} units[] = {
    {604800000, {"w", "week", "weeks"}},
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hr", "hrs", "hour", "hours"}},
    {60000, {"m", "min", "mins", "minute", "minutes"}},
    {1000, {"s", "sec", "secs", "second", "seconds"}},
    {1, {"ms", "msec", "msecs", "millisecond", "milliseconds"}},
};

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_now_us(void)
{
    return read_us(CLOCK_BOOTTIME);
}

int64_t clock_now_ms(void)
{
    return clock_now_us() / 1000;
}

int64_t clock_wall_us(void)
{
    return read_us(CLOCK_REALTIME);
}

void clock_sleep_ms(int64_t ms)
{
    struct timespec left = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

int64_t clock_backoff_ms(int failures, int64_t first_ms, int64_t most_ms)
{
    int64_t full = MIN_OF(first_ms << MIN_OF(failures, 20), most_ms);
    uint16_t chance;
    text_random(&chance, sizeof chance);
    return full / 2 + full / 2 * chance / UINT16_MAX;
}

void clock_format_time(int64_t wall_us, char text[CLOCK_TIME_SIZE])
{
    /* Neighbouring events are mostly of the same second, so libc is asked only when it changes. */
    static _Thread_local time_t cached_second;
    static _Thread_local char cached[CLOCK_TIME_SIZE];

    wall_us = MAX_OF(-62167219200000000, MIN_OF(wall_us, 253402300799999999));
    int64_t fraction = (wall_us % 1000000 + 1000000) % 1000000;
    time_t second = (wall_us - fraction) / 1000000;
    if (cached[0] == '\0' || second != cached_second) {
        struct tm parts;
        strftime(cached, sizeof cached, "%4Y-%m-%dT%H:%M:%S.000000Z", gmtime_r(&second, &parts));
        cached_second = second;
    }
    memcpy(text, cached, CLOCK_TIME_SIZE);
    for (char *digit = text + CLOCK_TIME_SIZE - sizeof "0Z"; fraction > 0; fraction /= 10)
        *digit-- = (char)('0' + fraction % 10);
}

/* Reads an optional ".123" as billionths. */
static bool take_fraction(const char **text, int64_t *billionths)
{
    *billionths = 0;
    if (**text != '.')
        return true;
    const char *first = ++*text;
    for (int64_t place = 100000000; place > 0 && isdigit((unsigned char)**text); place /= 10)
        *billionths += place * (*(*text)++ - '0');
    return *text > first;
}

bool clock_parse_time(const char *text, int64_t *wall_us)
{
    /* libc takes 3,000 instructions, 15% of what verify spends on an event, so a minute is cached. */
    static _Thread_local int64_t cached_us;
    static _Thread_local char cached[CLOCK_TIME_SIZE] = "1970-01-01T00:00:";

    if (text == NULL)
        return false;
    if (strncmp(text, cached, MINUTE_LENGTH) != 0) {
        struct tm parts = {0};
        if (strptime(text, "%Y-%m-%dT%H:%M:", &parts) == NULL)
            return false;
        cached_us = (int64_t)timegm(&parts) * 1000000;
        /* strptime also takes 30 February and missing zeros. Those come out different when written back. */
        clock_format_time(cached_us, cached);
        if (strncmp(text, cached, MINUTE_LENGTH) != 0)
            return false;
    }
    const char *second = text + MINUTE_LENGTH;
    if (second[0] < '0' || second[0] > '5' || !isdigit((unsigned char)second[1]))
        return false;
    text = second + 2;
    int64_t nanoseconds;
    if (!take_fraction(&text, &nanoseconds) || strcmp(text, "Z") != 0)
        return false;
    *wall_us = cached_us + ((second[0] - '0') * 10 + second[1] - '0') * 1000000 + nanoseconds / 1000;
    return true;
}

/* Reads the name of units[*unit] or of a smaller one, and moves *unit to it. */
static bool take_unit(const char **text, size_t *unit)
{
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length]))
        length++;
    /* 1M is rejected, since it could mean a month. */
    if (length == 1 && **text == 'M')
        return false;
    for (; *unit < COUNT_OF(units); (*unit)++) {
        for (const char *const *name = units[*unit].names; *name != NULL; name++) {
            if (strlen(*name) == length && strncasecmp(*name, *text, length) == 0) {
                *text += length;
                return true;
            }
        }
    }
    return false;
}

bool clock_parse_duration(const char *text, int64_t *ms)
{
    int64_t total_ms = 0;
    size_t unit = 0;
    if (strcmp(text, "0") == 0)
        text = "0s";
    do {
        size_t digits = strspn(text, "0123456789");
        int64_t whole = strtoll(text, NULL, 10);
        int64_t billionths;
        text += digits;
        if (digits == 0 || digits > 8 || !take_fraction(&text, &billionths))
            return false;
        text += *text == ' ';
        if (!take_unit(&text, &unit))
            return false;
        total_ms += whole * units[unit].ms + billionths * units[unit].ms / 1000000000;
        unit++;
        text += *text == ' ';
    } while (*text != '\0');
    *ms = total_ms;
    return true;
}

const char *clock_format_duration(int64_t ms, char text[CLOCK_DURATION_SIZE])
{
    if (ms >= 60000 && ms < 86400000) {
        int64_t seconds = (ms + 500) / 1000;
        bool hours = seconds >= 3600;
        int parts = (int)(hours ? (seconds + 30) / 60 : seconds);
        snprintf(text, CLOCK_DURATION_SIZE, "%d%c", parts / 60, hours ? 'h' : 'm');
        if (parts % 60 > 0)
            snprintf(text + strlen(text), CLOCK_DURATION_SIZE - strlen(text), "%d%c", parts % 60,
                     hours ? 'm' : 's');
        return text;
    }
    size_t unit = 1; /* 30d reads better than 4.29w */
    while (unit + 1 < COUNT_OF(units) && ms < units[unit].ms)
        unit++;
    double amount = (double)ms / (double)units[unit].ms;
    snprintf(text, CLOCK_DURATION_SIZE, amount < 100 ? "%.3g%s" : "%.0f%s", amount, units[unit].names[0]);
    return text;
}
