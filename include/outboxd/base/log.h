/* Logs, on standard error: text on a terminal, JSON Lines otherwise. Safe from any thread.
 * Never pass a secret or a payload. Control characters are escaped, so users' names are safe.
 *
 * Repeats are folded: a warning or error is printed once per 30 s, and no call site prints more
 * than 20 of them in that time. The next line printed says how many were suppressed. */
#pragma once

#include "outboxd/base/outbox_name.h"

enum log_level {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARN,
    LOG_ERROR,
};

enum log_format {
    LOG_FORMAT_AUTO,
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
};

/* Call before any thread starts. */
void log_configure(enum log_level level, enum log_format format);
/* This thread's lines, and those of the tasks that it starts, name this outbox from now on. Returns the one
 * before. */
struct outbox_name log_set_outbox(struct outbox_name name);
struct outbox_name log_outbox(void);
void log_write(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_debug(...) log_write(LOG_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_ERROR, __VA_ARGS__)
