/* The checks of pruning, and of what holds it back. */
#include "checkup.h"

enum {
    NAMED_MAX = 20,    /* consumers with a line of their own */
    LAG_MAX_S = 86400, /* as in the alert OutboxdConsumerBehind */
};

static void check_consumer(struct checkup *checkup, const cJSON *consumer, const cJSON *retention)
{
    const char *name = status_text(consumer, "name");
    const char *stream = status_text(consumer, "stream");
    int64_t cap_s = json_int(retention, "retention_max_seconds");
    int64_t lag_s = json_int(consumer, "lag_seconds");
    char age[CLOCK_DURATION_SIZE];
    struct buffer remedy = {0};
    status_duration(consumer, "lag_seconds", age);
    if (json_bool(consumer, "lost")) {
        buffer_printf(
            &remedy,
            "Run `%s`. What was pruned cannot be resent: rebuild the consumer's state, or let it seek "
            "past the gaps.",
            status_text(consumer, "command"));
        checkup_fail(checkup, CHECK_RETENTION, remedy.data,
                     "consumer %s has missed events of stream %s, and retention_max has pruned some", name,
                     stream);
    } else if (json_bool(consumer, "missed")) {
        buffer_printf(&remedy, "Start the consumer, and run `%s`.", status_text(consumer, "command"));
        checkup_fail(checkup, CHECK_RETENTION, remedy.data,
                     "consumer %s has missed events that left stream %s or used up its max_deliver; the "
                     "first was sent %s ago",
                     name, stream, age);
    } else if (json_bool(consumer, "denied")) {
        checkup_warn(
            checkup, CHECK_RETENTION,
            "Allow the publishers' NATS user that subject, or set hold_consumers to none.",
            "the consumers of stream %s cannot be watched, so its events are kept until retention_max: %s",
            stream, status_text(consumer, "problem"));
    } else if (lag_s > LAG_MAX_S || (cap_s > 0 && lag_s > cap_s / 2)) {
        checkup_warn(checkup, CHECK_RETENTION, "Start the consumer, or delete it if it is no longer used.",
                     "consumer %s of stream %s is %" PRId64 " messages and %s behind", name, stream,
                     json_int(consumer, "lag_messages"), age);
    } else if (json_text(consumer, "problem") != NULL) {
        checkup_skip(checkup, CHECK_RETENTION, "consumer %s of stream %s could not be read: %s", name, stream,
                     json_text(consumer, "problem"));
    } else {
        checkup_pass(checkup, CHECK_RETENTION,
                     "consumer %s of stream %s is %" PRId64 " messages and %s behind", name, stream,
                     json_int(consumer, "lag_messages"), age);
    }
    buffer_free(&remedy);
}

static void check_holder(struct checkup *checkup, const cJSON *retention)
{
    const cJSON *holder = json_member(retention, "holder");
    const char *kind = status_text(holder, "kind");
    const char *name = status_text(holder, "name");
    const char *cap = status_text(retention, "retention_max");
    const char *remedy =
        strcmp(kind, "hold") == 0 ? "End the hold with `SELECT outbox.release(NAME)`, or raise retention_max."
        : json_text(holder, "problem") != NULL
            ? "Its position cannot be read; `outboxd status` says why."
            : "Let the consumer catch up, delete it, leave it out of hold_consumers, or raise retention_max.";
    char age[CLOCK_DURATION_SIZE];
    status_duration(holder, "age_seconds", age);
    int64_t kept_ms = 0;
    bool prunes = clock_parse_duration(status_text(retention, "retention"), &kept_ms);
    if (json_bool(retention, "capped"))
        checkup_fail(checkup, CHECK_RETENTION, remedy,
                     "%s %s wants the events of the last %s, but retention_max prunes those older than %s",
                     kind, name, age, cap);
    else if (cJSON_IsObject(holder) && prunes && json_int(holder, "age_seconds") > kept_ms / 1000)
        checkup_warn(checkup, CHECK_RETENTION, remedy,
                     "%s %s keeps the events of the last %s from being pruned; retention_max allows %s", kind,
                     name, age, cap);
    else
        checkup_pass(checkup, CHECK_RETENTION,
                     "sent events are kept %s%s, and no holder reaches further back", prunes ? "for " : "",
                     status_text(retention, "retention"));
}

void check_retention(struct checkup *checkup, const cJSON *retention)
{
    const cJSON *each;
    int named = 0;
    check_holder(checkup, retention);
    cJSON_ArrayForEach (each, json_member(retention, "holds")) {
        bool troubled = json_bool(each, "missed") || json_bool(each, "denied");
        if (strcmp(status_text(each, "kind"), "consumer") == 0 && (named++ < NAMED_MAX || troubled))
            check_consumer(checkup, each, retention);
    }
}
