/* A hole in a compacted stream is no fault if newer messages fill its subject. Where the receipts do
 * not show that, they may be in flight, or belong to another aggregate or source. */
#include "audit.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/message.h"

#define REMEMBERED 64

struct subject {
    struct buffer name;
    int64_t newest_seq; /* 0 unless the subject is full */
};

/* The latest answers. If the template has no aggregate id, a few subjects explain all holes. */
struct answers {
    struct subject subjects[REMEMBERED];
    size_t asked;
};

static int64_t ask_newest_if_full(const struct run *run, struct check *check, const char *subject)
{
    struct error error = {0};
    int64_t newest_seq = 0;
    if (!stream_find_last(run->broker, check->stream->name, subject, &newest_seq, &error))
        check->unread = error;
    if (newest_seq == 0 || check->per_subject == 1)
        return newest_seq;
    cJSON *body = cJSON_CreateObject();
    json_add_text(body, "subjects_filter", subject);
    cJSON *answer = broker_request(run->broker, body, &error, "STREAM.INFO.%s", check->stream->name);
    if (answer == NULL)
        check->unread = error;
    int64_t kept = json_int(json_member(json_member(answer, "state"), "subjects"), subject);
    cJSON_Delete(answer);
    return kept >= check->per_subject ? newest_seq : 0;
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

static bool is_superseded(const struct run *run, struct check *check, struct answers *answers,
                          const struct finding *hole)
{
    const struct envelope envelope = {.aggregate_type = hole->aggregate_type,
                                      .aggregate_id = hole->aggregate_id,
                                      .event_type = hole->event_type,
                                      .headers = hole->subject_headers};
    struct buffer subject = {0};
    message_add_subject(&subject, topology_route(run->topology, envelope.aggregate_type)->subject, &envelope);
    bool superseded = newest_if_full(run, check, answers, buffer_text(&subject)) > hole->stream_seq;
    buffer_free(&subject);
    return superseded;
}

static bool excuse_page(const struct run *run, struct check *check, struct answers *answers,
                        struct findings *page, struct error *error)
{
    int excused = 0;
    for (int i = 0; i < page->count && check->unread.kind == ERROR_NONE; i++) {
        const struct finding *finding = &page->items[i];
        bool is_hole = finding->kind == VERDICT_MISSING && finding->stream == check->stream->id &&
                       finding->stream_seq != 0;
        /* If the event was pruned after it was judged, its subject is unknown, and it counts as pruned. */
        bool pruned = finding->event_type == NULL;
        if (is_hole && (pruned || is_superseded(run, check, answers, finding))) {
            page->items[excused++] = *finding;
            check->tally.of[VERDICT_MISSING]--;
            check->tally.of[pruned ? VERDICT_PRUNED : VERDICT_COMPACTED]++;
        }
    }
    int64_t in_order = 0;
    bool succeeded =
        store_verify_excuse(run->scope, STORE_COLUMN(page->items, excused, id), &in_order, error);
    check->tally.of[VERDICT_OUT_OF_ORDER] -= in_order;
    check->tally.of[VERDICT_VERIFIED] += in_order;
    return succeeded;
}

bool compacted_excuse(const struct run *run, struct check *check, struct error *error)
{
    struct answers answers = {0};
    struct findings page = {0};
    bool succeeded = true;
    while (succeeded && check->per_subject > 0 && check->unread.kind == ERROR_NONE &&
           store_verify_findings(run->scope, &page, error))
        succeeded = excuse_page(run, check, &answers, &page, error);
    for (size_t i = 0; i < REMEMBERED; i++)
        buffer_free(&answers.subjects[i].name);
    return store_end_findings(&page) && succeeded;
}
