/* Time: reading it, and its two text forms. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Never goes back, and counts a suspended machine's time too, as a lease must. */
int64_t clock_now_us(void);
int64_t clock_now_ms(void);
/* Microseconds since 1970. */
int64_t clock_wall_us(void);
void clock_sleep_ms(int64_t ms);

/* Between half of and all of first_ms * 2^failures, which is capped at most_ms. */
int64_t clock_backoff_ms(int failures, int64_t first_ms, int64_t most_ms);

/* 2026-01-31T12:00:00.000000Z, for the years 0 to 9999. */
#define CLOCK_TIME_SIZE 28
void clock_format_time(int64_t wall_us, char text[CLOCK_TIME_SIZE]);
/* Reads RFC 3339 in UTC, with up to nine digits of fraction. */
bool clock_parse_time(const char *text, int64_t *wall_us);

/* Reads 0, 250ms, 5s, 1.5m, 12h, 7d or 2w; also 1h30m and "2 Hours". */
bool clock_parse_duration(const char *text, int64_t *ms);
/* Rounded to three digits or so: 53.5s, 1m17s, 2h5m, 1.5d. */
#define CLOCK_DURATION_SIZE 24
const char *clock_format_duration(int64_t ms, char text[CLOCK_DURATION_SIZE]);
