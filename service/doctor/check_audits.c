/* The checks of what verify and reconcile last found. */
#include "checkup.h"

void check_audits(struct checkup *checkup, const cJSON *status)
{
    char age[CLOCK_DURATION_SIZE];
    const cJSON *verify = json_member(status, "verify");
    const cJSON *each;
    if (!cJSON_IsObject(verify))
        checkup_skip(checkup, CHECK_AUDITS,
                     "`outboxd verify` has never run; it compares the outbox with the stream");
    else if (json_bool(verify, "ok"))
        checkup_pass(checkup, CHECK_AUDITS, "verify passed %s ago",
                     status_duration(verify, "age_seconds", age));
    else
        checkup_warn(checkup, CHECK_AUDITS, "Run `outboxd verify` to see them, and with --repair to resend.",
                     "verify failed %s ago; findings: %" PRId64, status_duration(verify, "age_seconds", age),
                     json_int(verify, "findings"));
    cJSON_ArrayForEach (each, json_member(status, "reconcile")) {
        if (!json_bool(each, "ok"))
            checkup_warn(checkup, CHECK_AUDITS,
                         "Run `outboxd reconcile` to see them, and with --repair to mend them.",
                         "reconcile of %s against %s failed %s ago; differences: %" PRId64,
                         status_text(each, "table"), status_text(each, "target"),
                         status_duration(each, "age_seconds", age), json_int(each, "differences"));
    }
}
