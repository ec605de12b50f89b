#include "outboxd/store/verify.h"

#include "call.h"
#include "outboxd/base/memory.h"

#include <stdlib.h>

#define RUN TEXT("run", scope.run)
#define STREAM RUN, INT_OR_NULL("stream", scope.stream)
#define MESSAGES(label, type, member) ARRAY(label, type, STORE_COLUMN(messages, count, member))
#define DELIVERIES                                                                                           \
    MESSAGES("stream_seqs", ARRAY_INT8, stream_seq), MESSAGES("event_ids", ARRAY_UUID, event_id),            \
        MESSAGES("generations", ARRAY_INT4, generation)

const char *const verdict_names[VERDICTS] = {
    "verified",     "missing", "duplicated", "out_of_order", "altered",   "unknown", "unerased", "in_flight",
    "other_source", "pruned",  "redacted",   "expired",      "compacted", "retired", "resolved", "given_up",
};

static bool parse_verdict(const char *name, enum verdict *verdict, struct error *error)
{
    for (*verdict = 0; *verdict < VERDICTS; ++*verdict) {
        if (strcmp(verdict_names[*verdict], name) == 0)
            return true;
    }
    return error_set(error, ERROR_FAILED, "the schema has a verdict %s. Upgrade outboxd", name);
}

/* For a function that returns verdicts with counts. *reached gets the count of the row `reached`. */
static bool call_tally(struct scope scope, const char *function, const struct argument *arguments,
                       struct tally *tally, int64_t *reached, struct error *error)
{
    struct rows *rows = store_call_rows(scope.store, function, arguments, error);
    struct buffer name = {0};
    bool read = rows != NULL;
    for (int row = 0; read && row < rows_count(rows); row++) {
        int64_t count = 0;
        enum verdict verdict;
        read = store_read(rows, row, RESULT(GET_TEXT("verdict", &name), GET_INT("count", &count)), error);
        if (read && reached != NULL && strcmp(name.data, "reached") == 0)
            *reached = count;
        else if (read && (read = parse_verdict(name.data, &verdict, error)))
            tally->of[verdict] += count;
    }
    buffer_free(&name);
    rows_free(rows);
    return read;
}

static bool read_finding(const struct rows *rows, int row, struct finding *finding, struct error *error)
{
    int kind = rows_column(rows, "kind"), event_id = rows_column(rows, "event_id"),
        event_type = rows_column(rows, "event_type");
    int type = rows_column(rows, "aggregate_type"), id = rows_column(rows, "aggregate_id");
    int headers = rows_column(rows, "subject_headers");
    if (headers < 0 || kind < 0 || event_id < 0 || event_type < 0 || type < 0 || id < 0)
        return error_set(error, ERROR_FAILED, "_verify_findings lacks a column. Run `outboxd migrate`");
    text_format_uuid((const uint8_t *)rows_text(rows, row, event_id), finding->event_id);
    finding->event_type = rows_text(rows, row, event_type);
    finding->subject_headers = rows_text(rows, row, headers);
    finding->aggregate_type = rows_text(rows, row, type);
    finding->aggregate_id = rows_text(rows, row, id);
    return parse_verdict(rows_text(rows, row, kind), &finding->kind, error) &&
           store_read(rows, row,
                      RESULT(GET_INT("id", &finding->id), GET_INT("stream", &finding->stream),
                             GET_INT("stream_seq", &finding->stream_seq),
                             GET_INT("generation", &finding->generation),
                             GET_INT("aggregate_seq", &finding->aggregate_seq)),
                      error);
}

bool store_verify_findings(struct scope scope, struct findings *page, struct error *error)
{
    store_end_findings(page);
    page->rows =
        store_call_rows(scope.store, "_verify_findings", ARGUMENTS(RUN, INT("passed", page->passed)), error);
    page->failed = page->rows == NULL;
    page->count = page->failed ? 0 : rows_count(page->rows);
    page->items = memory_zeroed((size_t)page->count, sizeof *page->items);
    for (int row = 0; row < page->count && !page->failed; row++) {
        page->failed = !read_finding(page->rows, row, &page->items[row], error);
        page->passed = page->items[row].id;
    }
    return !page->failed && page->count > 0;
}

bool store_end_findings(struct findings *page)
{
    rows_free(page->rows);
    free(page->items);
    return !page->failed;
}

bool store_verify_begin(struct store store, const char *since, const char *aggregate_type,
                        const char *aggregate_id, struct verify_start *start, struct error *error)
{
    return store_call(store, "_verify_begin",
                      ARGUMENTS(TEXT("since", since), TEXT("aggregate_type", aggregate_type),
                                TEXT("aggregate_id", aggregate_id)),
                      RESULT(GET_TEXT("run", &start->run), GET_INT("pending", &start->pending),
                             GET_JSON("abandoned", &start->abandoned)),
                      error);
}

bool store_verify_unaccounted(struct scope scope, struct error *error)
{
    int64_t passed = 0;
    while (store_call(scope.store, "_verify_unaccounted", ARGUMENTS(RUN, INT_OR_NULL("passed", passed)),
                      RESULT(GET_INT(NULL, &passed)), error)) {
        if (passed == 0)
            return true;
    }
    return false;
}

bool store_verify_stream(struct scope scope, struct verify_stream *stream, struct error *error)
{
    return store_call(scope.store, "_verify_stream", ARGUMENTS(STREAM),
                      RESULT(GET_TEXT("state", &stream->state), GET_INT("era", &stream->era),
                             GET_INT("start", &stream->start), GET_BOOL("open", &stream->open),
                             GET_JSON("top", &stream->top), GET_JSON("sources", &stream->sources)),
                      error);
}

bool store_verify_checksum(struct scope scope, int64_t first_seq, int64_t last_seq, int most, int64_t *count,
                           struct buffer *checksum, struct error *error)
{
    return store_call(
        scope.store, "_verify_checksum",
        ARGUMENTS(STREAM, INT("first_seq", first_seq), INT("last_seq", last_seq), INT("most", most)),
        RESULT(GET_INT("count", count), GET_TEXT("checksum", checksum)), error);
}

bool store_verify_messages(struct scope scope, const struct verify_message *messages, size_t count,
                           struct tally *tally, struct error *error)
{
    struct params names = {0};
    struct param *types = params_array(&names, ARRAY_BYTEA), *ids = params_array(&names, ARRAY_BYTEA);
    for (size_t i = 0; i < count; i++) {
        array_add_bytes(types, messages[i].aggregate_type, messages[i].type_length);
        array_add_bytes(ids, messages[i].aggregate_id, messages[i].id_length);
    }
    bool called =
        call_tally(scope, "_verify_messages",
                   ARGUMENTS(STREAM, DELIVERIES, MESSAGES("digests", ARRAY_BYTEA, digest),
                             MESSAGES("created_ats", ARRAY_TIMESTAMPTZ, created_us),
                             MESSAGES("seqs", ARRAY_INT8, aggregate_seq), FILLED("aggregate_types", types),
                             FILLED("aggregate_ids", ids), MESSAGES("markers", ARRAY_INT2, is_marker)),
                   tally, NULL, error);
    params_free(&names);
    return called;
}

bool store_verify_receipts(struct scope scope, int64_t first_seq, int64_t last_seq,
                           const struct verify_message *messages, size_t count, struct verify_limits limits,
                           struct tally *tally, struct error *error)
{
    bool called = true;
    for (int64_t reached = first_seq - 1; called && reached < last_seq;)
        called = call_tally(
            scope, "_verify_receipts",
            ARGUMENTS(STREAM, INT("first_seq", reached + 1), INT("last_seq", last_seq), DELIVERIES,
                      INT("stream_first", limits.stream_first), INT("stream_last", limits.stream_last),
                      INT("max_age_ms", limits.max_age_ms), INT("pushed_out", limits.pushed_out),
                      INT("per_subject", limits.per_subject)),
            tally, &reached, error);
    return called;
}

bool store_verify_order(struct scope scope, const struct verify_message *messages, size_t count,
                        struct error *error)
{
    return store_call(scope.store, "_verify_order", ARGUMENTS(STREAM, DELIVERIES), NULL, error);
}

bool store_verify_expired(struct store store, int stream, struct verify_usage usage, int64_t *through,
                          struct error *error)
{
    return store_call(store, "_verify_expired",
                      ARGUMENTS(INT("stream", stream), INT("first_seq", usage.first_seq),
                                INT("last_seq", usage.last_seq), INT("messages", usage.messages),
                                INT("bytes", usage.bytes), INT("max_msgs", usage.max_msgs),
                                INT("max_bytes", usage.max_bytes), BOOL("batches", usage.batches)),
                      RESULT(GET_INT(NULL, through)), error);
}

bool store_verify_judge(struct scope scope, struct tally *tally, struct error *error)
{
    int64_t passed = 0;
    while (
        call_tally(scope, "_verify_judge", ARGUMENTS(STREAM, INT("passed", passed)), tally, &passed, error)) {
        if (passed == 0)
            return true;
    }
    return false;
}

bool store_verify_excuse(struct scope scope, struct store_column ids, int64_t *in_order, struct error *error)
{
    return store_call(scope.store, "_verify_excuse", ARGUMENTS(RUN, ARRAY("ids", ARRAY_INT8, ids)),
                      RESULT(GET_INT(NULL, in_order)), error);
}

bool store_verify_count(struct scope scope, int64_t first_seq, int64_t *count, struct error *error)
{
    return store_call(scope.store, "_verify_count", ARGUMENTS(STREAM, INT("first_seq", first_seq)),
                      RESULT(GET_INT(NULL, count)), error);
}

bool store_verify_given_up(struct scope scope, int64_t *count, struct error *error)
{
    return store_call(scope.store, "_verify_given_up", ARGUMENTS(STREAM), RESULT(GET_INT(NULL, count)),
                      error);
}

bool store_verify_carry(struct scope scope, int64_t start_seq, int64_t stream_first, struct tally *tally,
                        struct error *error)
{
    return call_tally(scope, "_verify_carry",
                      ARGUMENTS(STREAM, INT("start_seq", start_seq), INT("stream_first", stream_first)),
                      tally, NULL, error);
}

bool store_verify_finish(struct scope scope, int64_t verified, const struct verify_outcome *streams,
                         size_t count, int64_t *open, struct error *error)
{
    return store_call(scope.store, "_verify_finish",
                      ARGUMENTS(RUN, INT("verified", verified),
                                ARRAY("streams", ARRAY_INT2, STORE_COLUMN(streams, count, stream)),
                                ARRAY("first_seqs", ARRAY_INT8, STORE_COLUMN(streams, count, first_seq)),
                                ARRAY("start_seqs", ARRAY_INT8, STORE_COLUMN(streams, count, start_seq)),
                                ARRAY("unchecked", ARRAY_INT8, STORE_COLUMN(streams, count, unchecked))),
                      RESULT(GET_INT(NULL, open)), error);
}

bool store_verify_discard(struct scope scope, struct error *error)
{
    int64_t removed = 0;
    while (store_call(scope.store, "_verify_discard", ARGUMENTS(STREAM), RESULT(GET_INT(NULL, &removed)),
                      error)) {
        if (removed == 0)
            return true;
    }
    return false;
}

bool store_require_home(struct store store, struct error *error)
{
    return store_call(store, "_require_home", NULL, NULL, error);
}

bool store_require_nats(struct store store, const char *address, const char *server, struct error *error)
{
    return store_call(store, "_require_nats", ARGUMENTS(TEXT("address", address), TEXT("server", server)),
                      NULL, error);
}

bool store_verify_halt(struct scope scope, bool regained, int64_t era, int64_t stream_last,
                       struct error *error)
{
    return store_call(scope.store, regained ? "_verify_regained" : "_verify_halt",
                      ARGUMENTS(STREAM, INT("era", era), INT("stream_last", stream_last)), NULL, error);
}

bool store_verify_resolve(struct scope scope, bool resend, struct verify_resolution *batch,
                          struct error *error)
{
    return store_call(scope.store, "_verify_resolve",
                      ARGUMENTS(RUN, INT("passed", batch->reached), BOOL("resend", resend)),
                      RESULT(GET_INT("reached", &batch->reached), GET_INT("resolved", &batch->resolved),
                             GET_INT("queued", &batch->queued)),
                      error);
}

bool store_resolve_loss(struct store store, const char *stream, bool resend, struct error *error)
{
    return store_call(store, "resolve_loss", ARGUMENTS(TEXT("stream", stream), BOOL("resend", resend)), NULL,
                      error);
}

bool store_verify_close(struct scope scope, struct store_column ids, struct error *error)
{
    return store_call(scope.store, "_verify_close", ARGUMENTS(RUN, ARRAY("ids", ARRAY_INT8, ids)), NULL,
                      error);
}

bool store_verify_settled(struct scope scope, int64_t *open, struct error *error)
{
    return store_call(scope.store, "_verify_settled", ARGUMENTS(RUN), RESULT(GET_INT(NULL, open)), error);
}
