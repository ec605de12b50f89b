/* A gap is a reason why changes may be missing. It travels as an error with one of these codes. */
#pragma once

#include "outboxd/base/error.h"

#include <string.h>

/* The catalog shows it, and _capture_report has recorded it. */
#define GAP_RECORDED "GAP_R"
/* Only the log showed it, so it must be recorded for good. */
#define GAP_IN_LOG "GAP_L"

#define GAP_DIVERGED                                                                                         \
    "the source no longer has the transaction that was captured at %s: it was restored, or has "             \
    "failed over to a timeline that diverged, so the outbox holds changes that the source lacks"

/* Makes a gap of the error, whose text is the cause. Returns false. */
static inline bool gap_mark(struct error *error, const char code[6])
{
    error->kind = ERROR_FAILED;
    memcpy(error->sqlstate, code, sizeof error->sqlstate);
    return false;
}

#define gap_fail(error, code, ...) (error_set(error, ERROR_FAILED, __VA_ARGS__), gap_mark(error, code))

/* Adds the way on. Returns false. */
static inline bool gap_explain(struct error *error)
{
    const struct error gap = *error;
    return error_set(
        error, ERROR_FAILED,
        "capture has stopped, because changes may be missing: %s. To go on without them, run what "
        "`outboxd capture TABLE... --print-setup` prints, start it once with --skip-gap, and then run "
        "`outboxd reconcile --repair` for each copy, or `outboxd backfill`",
        gap.text);
}
