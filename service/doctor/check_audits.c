/* The checks of what verify, erase and reconcile have left open. */
#include "check_mirrors.h"

static void check_verify(struct checkup *checkup, const cJSON *verify)
{
    char age[CLOCK_DURATION_SIZE];
    const char *since = json_text(verify, "since");
    if (!cJSON_IsObject(verify))
        checkup_skip(checkup, CHECK_AUDITS,
                     "`outboxd verify` has never run; it compares the outbox with the stream");
    else if (json_bool(verify, "ok"))
        checkup_pass(checkup, CHECK_AUDITS, "verify passed %s ago%s%s",
                     status_duration(verify, "age_seconds", age),
                     since != NULL ? ", on what was sent since " : "", since != NULL ? since : "");
    else if (json_int(verify, "findings") > 0)
        checkup_fail(checkup, CHECK_AUDITS,
                     "Run `outboxd verify` to see them, and with --repair or --accept-loss to resolve them.",
                     "verify failed, and last ran %s ago; open findings: %" PRId64,
                     status_duration(verify, "age_seconds", age), json_int(verify, "findings"));
    else
        checkup_warn(checkup, CHECK_AUDITS, "Run `outboxd verify`, which says why.",
                     "verify met a stream that was halted or could not be read; events unchecked: %" PRId64,
                     json_int(verify, "unchecked"));
}

static void check_erasure(struct checkup *checkup, const cJSON *erasure)
{
    const cJSON *example = json_member(erasure, "example");
    if (json_int(erasure, "unfinished") > 0)
        checkup_fail(checkup, CHECK_AUDITS,
                     "Unless it is still running, repeat `outboxd erase` until it exits 0.",
                     "erasures that may have left copies: %" PRId64 ", such as that of %s/%s",
                     json_int(erasure, "unfinished"), status_text(example, "aggregate_type"),
                     status_text(example, "aggregate_id"));
    if (json_int(erasure, "redacted_copies") > 0)
        checkup_fail(checkup, CHECK_AUDITS, "Run `outboxd verify --repair`, which deletes the copies.",
                     "redacted events whose content may still be in a stream: %" PRId64,
                     json_int(erasure, "redacted_copies"));
}

void check_audits(struct checkup *checkup, const cJSON *status)
{
    char age[CLOCK_DURATION_SIZE];
    const cJSON *each;
    check_verify(checkup, json_member(status, "verify"));
    check_erasure(checkup, json_member(status, "erasure"));
    check_mirrors(checkup, json_member(status, "mirrors"));
    cJSON_ArrayForEach (each, json_member(status, "reconcile")) {
        if (!json_bool(each, "ok"))
            checkup_warn(checkup, CHECK_AUDITS,
                         "Run `outboxd reconcile` to see them, and with --repair to mend them.",
                         "reconcile of %s against %s failed %s ago; differences: %" PRId64,
                         status_text(each, "table"), status_text(each, "target"),
                         status_duration(each, "age_seconds", age), json_int(each, "differences"));
    }
}
