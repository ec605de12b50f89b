/* The checks of pruning, and of what holds it back. */
#include "checkup.h"

void check_retention(struct checkup *checkup, const cJSON *retention)
{
    const cJSON *holder = json_member(retention, "holder");
    const char *kind = status_text(holder, "kind");
    const char *name = status_text(holder, "name");
    const char *cap = status_text(retention, "retention_max");
    const char *remedy =
        strcmp(kind, "hold") == 0
            ? "End the hold with `SELECT outbox.release(NAME)`, or raise retention_max."
            : "Let the consumer catch up, take it out of hold_consumers, or raise retention_max.";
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
        checkup_pass(checkup, CHECK_RETENTION, "sent events are kept %s%s, and nothing holds pruning back",
                     prunes ? "for " : "", status_text(retention, "retention"));
}
