/* The checks of what mirrors have reported about their copies. */
#include "check_mirrors.h"

enum {
    LAG_WARNING_SECONDS = 300,
};

static void check_copy(struct checkup *checkup, const cJSON *copy)
{
    char age[CLOCK_DURATION_SIZE];
    const char *table = status_text(copy, "table"), *target = status_text(copy, "target");
    const char *state = status_text(copy, "state");
    if (json_text(copy, "doubt") != NULL)
        checkup_fail(checkup, CHECK_AUDITS,
                     "Run `outboxd reconcile --repair`, and do what it says, until it finds no difference.",
                     "%s may differ from %s: %s", target, table, json_text(copy, "doubt"));
    if (json_text(copy, "problem") != NULL)
        checkup_fail(checkup, CHECK_AUDITS, "Remove the cause, and start `outboxd mirror` if it has ended.",
                     "the mirror of %s is held up: %s", table, json_text(copy, "problem"));
    else if (strcmp(state, "running") != 0 && strcmp(state, "drained") != 0)
        checkup_warn(checkup, CHECK_AUDITS,
                     "Start `outboxd mirror`, or call forget_copy if the copy is no longer kept.",
                     "no mirror has kept %s for %s", target, status_duration(copy, "age_seconds", age));
    else if (json_int(copy, "lag_seconds") >= LAG_WARNING_SECONDS)
        checkup_warn(checkup, CHECK_AUDITS,
                     "See the log of `outboxd mirror`, or call forget_copy if the copy is no longer kept.",
                     "%s is %s behind %s", target, status_duration(copy, "lag_seconds", age), table);
}

void check_mirrors(struct checkup *checkup, const cJSON *mirrors)
{
    const cJSON *copy;
    cJSON_ArrayForEach (copy, mirrors)
        check_copy(checkup, copy);
}
