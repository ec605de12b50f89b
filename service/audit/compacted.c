/* A hole in a compacted stream is no fault if newer messages fill its subject. Where the receipts do
 * not show that, they may be in flight, or belong to another aggregate or source. */
#include "audit.h"
#include "outboxd/json.h"
#include "outboxd/memory.h"
#include "outboxd/message.h"
#include "outboxd/stream.h"

#include <stdlib.h>

enum {
    REMEMBERED = 64
};

struct subject {
    struct buffer name;
    int64_t newest_seq; /* 0 unless the subject is full */
};

/* The latest answers: with no aggregate id in the template, a few subjects explain all holes. */
struct answers {
    struct subject subjects[REMEMBERED];
    size_t asked;
};

static cJSON *ask(const struct run *run, struct check *check, const char *call, const char *member,
                  const char *subject)
{
    struct error error = {0};
    cJSON *body = cJSON_CreateObject();
    json_add_text(body, member, subject);
    cJSON *answer = broker_request(run->broker, body, &error, "%s.%s", call, check->stream->name);
    if (answer == NULL && error.api_code != API_NO_MESSAGE)
        check->unread = error;
    return answer;
}

static int64_t ask_newest_if_full(const struct run *run, struct check *check, const char *subject)
{
    struct error error = {0};
    int64_t newest_seq = 0;
    if (!stream_find_last(run->broker, check->stream->name, subject, &newest_seq, &error))
        check->unread = error;
    if (newest_seq == 0 || check->per_subject == 1)
        return newest_seq;
    cJSON *answer = ask(run, check, "STREAM.INFO", "subjects_filter", subject);
    int64_t held = json_int(json_member(json_member(answer, "state"), "subjects"), subject);
    cJSON_Delete(answer);
    return held >= check->per_subject ? newest_seq : 0;
}

static int64_t newest_if_full(const struct run *run, struct check *check, struct answers *answers,
                              const char *subject)
{
    for (size_t i = 0; i < MIN_OF(answers->asked, REMEMBERED); i++) {
        if (strcmp(buffer_text(&answers->subjects[i].name), subject) == 0)
            return answers->subjects[i].newest_seq;
    }
    struct subject *entry = &answers->subjects[answers->asked++ % REMEMBERED];
    buffer_clear(&entry->name);
    buffer_add_text(&entry->name, subject);
    entry->newest_seq = ask_newest_if_full(run, check, subject);
    return entry->newest_seq;
}

static bool is_hole(const struct check *check, const struct rows *page, int row)
{
    return rows_int(page, row, FINDING_STREAM) == check->stream->id &&
           rows_int(page, row, FINDING_STREAM_SEQ) != 0 &&
           strcmp(rows_text(page, row, FINDING_KIND), verdict_names[VERDICT_MISSING]) == 0;
}

static bool is_superseded(const struct run *run, struct check *check, struct answers *answers,
                          const struct rows *page, int row)
{
    const struct envelope envelope = {.aggregate_type = rows_text(page, row, FINDING_AGGREGATE_TYPE),
                                      .aggregate_id = rows_text(page, row, FINDING_AGGREGATE_ID),
                                      .event_type = rows_text(page, row, FINDING_EVENT_TYPE)};
    int64_t stream_seq = rows_int(page, row, FINDING_STREAM_SEQ);
    struct buffer subject = {0};
    message_add_subject(&subject, topology_route(run->topology, envelope.aggregate_type)->subject, &envelope);
    bool superseded = newest_if_full(run, check, answers, buffer_text(&subject)) > stream_seq;
    buffer_free(&subject);
    return superseded;
}

static bool excuse_page(const struct run *run, struct check *check, struct answers *answers,
                        const struct rows *page, struct error *error)
{
    struct params params = run_params(run, NULL);
    struct param *ids = params_array(&params, ARRAY_INT8);
    for (int row = 0; row < rows_count(page) && check->unread.kind == ERROR_NONE; row++) {
        /* Pruning may have taken the event since it was judged, and with it what tells its subject. */
        bool pruned = rows_text(page, row, FINDING_EVENT_TYPE) == NULL;
        if (is_hole(check, page, row) && (pruned || is_superseded(run, check, answers, page, row))) {
            array_add_int(ids, rows_int(page, row, FINDING_ID));
            check->tally.of[VERDICT_MISSING]--;
            check->tally.of[pruned ? VERDICT_PRUNED : VERDICT_COMPACTED]++;
        }
    }
    int64_t in_order = 0;
    bool succeeded = db_query_int(run->db, "SELECT outbox._verify_excuse($1, $2)", &params, &in_order, error);
    check->tally.of[VERDICT_OUT_OF_ORDER] -= in_order;
    check->tally.of[VERDICT_VERIFIED] += in_order;
    return succeeded;
}

bool compacted_excuse(const struct run *run, struct check *check, struct error *error)
{
    struct answers answers = {0};
    int64_t passed = 0;
    bool succeeded = true;
    bool more = check->per_subject > 0;
    while (succeeded && more && check->unread.kind == ERROR_NONE) {
        struct rows *page = run_findings(run, &passed, error);
        more = page != NULL && rows_count(page) > 0;
        succeeded = page != NULL && (!more || excuse_page(run, check, &answers, page, error));
        rows_free(page);
    }
    for (size_t i = 0; i < REMEMBERED; i++)
        buffer_free(&answers.subjects[i].name);
    return succeeded;
}
