#include "outboxd/base/log.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    FOLD_MS = 30000,
    LINES_PER_SITE = 20,
};

/* A call site, known by its level and format string, and what it printed in the current period. */
struct site {
    enum log_level level;
    const char *format;
    int64_t since_ms;
    uint64_t printed[LINES_PER_SITE];
    int printed_count;
    int64_t folded;
};

static struct {
    pthread_mutex_t lock;
    enum log_level level;
    enum log_format format;
    struct site sites[64];
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .level = LOG_INFO};

static _Thread_local struct outbox_name outbox;

struct outbox_name log_set_outbox(struct outbox_name name)
{
    struct outbox_name before = outbox;
    outbox = name;
    return before;
}

struct outbox_name log_outbox(void)
{
    return outbox;
}

void log_configure(enum log_level level, enum log_format format)
{
    state.level = level;
    state.format = format;
}

static struct site *find_site(enum log_level level, const char *format, int64_t now_ms)
{
    struct site *oldest = &state.sites[0];
    for (size_t i = 0; i < COUNT_OF(state.sites); i++) {
        if (state.sites[i].format == format && state.sites[i].level == level)
            return &state.sites[i];
        if (state.sites[i].since_ms < oldest->since_ms)
            oldest = &state.sites[i];
    }
    *oldest = (struct site){.level = level, .format = format, .since_ms = now_ms};
    return oldest;
}

/* Returns -1 to suppress the line, else how many were suppressed before it. */
static int64_t fold(enum log_level level, const char *format, const char *message)
{
    int64_t now_ms = clock_now_ms();
    struct site *site = find_site(level, format, now_ms);
    if (now_ms - site->since_ms >= FOLD_MS) {
        site->since_ms = now_ms;
        site->printed_count = 0;
    }
    uint64_t hash = 0;
    for (const char *c = message; *c != '\0'; c++)
        hash = hash * 131 + (unsigned char)*c;
    bool repeat = site->printed_count == LINES_PER_SITE;
    for (int i = 0; i < site->printed_count; i++)
        repeat = repeat || site->printed[i] == hash;
    if (repeat) {
        site->folded++;
        return -1;
    }
    site->printed[site->printed_count++] = hash;
    int64_t folded = site->folded;
    site->folded = 0;
    return folded;
}

static void print_line(enum log_level level, const char *named, const char *message, int64_t folded)
{
    static const char *const names[] = {"debug", "info", "warn", "error"};
    char time[CLOCK_TIME_SIZE];
    clock_format_time(clock_wall_us(), time);
    if (state.format == LOG_FORMAT_TEXT || (state.format == LOG_FORMAT_AUTO && isatty(STDERR_FILENO))) {
        char suffix[64] = "";
        if (folded > 0)
            snprintf(suffix, sizeof suffix, " (%lld more like it were not shown)", (long long)folded);
        fprintf(stderr, "%.8s %-5s %s%s\n", time + 11, names[level], named, suffix);
        return;
    }
    cJSON *line = cJSON_CreateObject();
    json_add_text(line, "time", time);
    json_add_text(line, "level", names[level]);
    outbox_name_add_members(outbox, line);
    json_add_text(line, "message", message);
    if (folded > 0)
        json_add_int(line, "folded", folded);
    char *text = cJSON_PrintUnformatted(line);
    if (text != NULL)
        fprintf(stderr, "%s\n", text);
    cJSON_free(text);
    cJSON_Delete(line);
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level < state.level)
        return;
    struct buffer message = {0};
    va_list values;
    va_start(values, format);
    text_add_printable_format(&message, format, values);
    va_end(values);
    outbox_name_aim(outbox, &message);
    struct buffer named = {0};
    outbox_name_add(outbox, &named);
    buffer_printf(&named, "%s%s", named.length > 0 ? ": " : "", buffer_text(&message));

    pthread_mutex_lock(&state.lock);
    int64_t folded = level >= LOG_WARN ? fold(level, format, named.data) : 0;
    if (folded >= 0)
        print_line(level, named.data, buffer_text(&message), folded);
    pthread_mutex_unlock(&state.lock);
    buffer_free(&named);
    buffer_free(&message);
}
