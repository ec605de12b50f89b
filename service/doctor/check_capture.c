/* The checks of each capture, by what its reader last reported. They count as those of tracking. */
#include "check_capture.h"

enum {
    SILENT_WARNING_SECONDS = 30,
    SILENT_PROBLEM_SECONDS = 300,
    RETAINED_WARNING_MB = 1024,
};

static void check_slot(struct checkup *checkup, const cJSON *capture)
{
    char age[CLOCK_DURATION_SIZE];
    const char *name = status_text(capture, "name");
    int64_t silent_seconds = json_int(capture, "silent_seconds");
    int64_t retained_mb = json_int(capture, "retained_bytes") >> 20;
    bool capped = cJSON_IsNumber(json_member(capture, "limit_bytes"));
    bool near_cap = cJSON_IsNumber(json_member(capture, "safe_bytes")) &&
                    json_int(capture, "safe_bytes") < json_int(capture, "limit_bytes") / 4;
    if (json_bool(capture, "stopped"))
        checkup_fail(checkup, CHECK_TRACKING, "Start `outboxd capture`, which says how to go on.",
                     "capture %s has stopped: %s", name, status_text(capture, "gap"));
    else if (silent_seconds >= SILENT_WARNING_SECONDS)
        checkup_add(checkup, CHECK_TRACKING,
                    silent_seconds >= SILENT_PROBLEM_SECONDS ? LEVEL_PROBLEM : LEVEL_WARNING,
                    "Start `outboxd capture`, or give the slot up with its --drop.",
                    "capture %s has had no reader for %s, and its slot makes the source keep its log", name,
                    status_duration(capture, "silent_seconds", age));
    else if (retained_mb >= RETAINED_WARNING_MB || near_cap)
        checkup_warn(checkup, CHECK_TRACKING, "Look for a long transaction on the source, or a slow outbox.",
                     "capture %s retains %" PRId64 " MB of the source's log%s", name, retained_mb,
                     near_cap ? ", and will soon lose its slot to max_slot_wal_keep_size" : "");
    else
        checkup_pass(checkup, CHECK_TRACKING, "capture %s retains %" PRId64 " MB of the source's log", name,
                     retained_mb);
    if (!capped)
        checkup_warn(checkup, CHECK_TRACKING, "Set max_slot_wal_keep_size on the source.",
                     "nothing caps the log that capture %s retains, so if it stalls the source's disk fills",
                     name);
}

void check_capture(struct checkup *checkup, const cJSON *captures)
{
    const cJSON *capture, *table;
    cJSON_ArrayForEach (capture, captures) {
        check_slot(checkup, capture);
        cJSON_ArrayForEach (table, json_member(capture, "tables")) {
            if (json_text(table, "untraced") != NULL)
                checkup_fail(checkup, CHECK_TRACKING,
                             "Run `outboxd reconcile --repair` with --source-url, until it finds no "
                             "difference. With no copy, see accept_untraced in docs/capture.md.",
                             "%s may have changes that the log did not show: %s", status_text(table, "table"),
                             status_text(table, "untraced"));
            if (json_text(table, "harm") != NULL)
                checkup_fail(checkup, CHECK_TRACKING,
                             "Have its owner undo that, or take it out of the publication.",
                             "updates and deletes of %s fail on the source: it %s",
                             status_text(table, "table"), status_text(table, "harm"));
        }
    }
}
