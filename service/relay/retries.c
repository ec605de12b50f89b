/* Which isolated aggregates become active.
 *
 * Those that wait for a stream are told apart by cause: their group, and how they failed. A few
 * times a second a scan surveys the causes that are due, and a fixed number of retries is shared
 * among them, however many aggregates wait. An aggregate that is retried is on trial. If it gets
 * through, its cause is credited with several more retries at once. So a cause that persists is retried
 * slowly, one that is gone empties within a few round trips, and neither waits for the other. */
#include "state.h"

enum {
    SURVEY_PAUSE_US = 200000,
    /* Shared out after each survey. A cause that has so many on trial already gets none. */
    SURVEY_RETRIES = 16,
    EARNED_RETRIES = 4,
    FAILURE_KINDS = 63,
    /* The rest of a reason may name a subject, which can differ for each aggregate. */
    REASON_KIND_BYTES = 20,
    /* The first fetch of an aggregate is small: if its first event fails, the rest is dropped. */
    FIRST_QUOTA = 4,
};

int cause_of(const struct relay_item *item, const char *reason)
{
    if (reason == NULL)
        return item->group;
    unsigned kind = 0;
    for (int i = 0; i < REASON_KIND_BYTES && reason[i] != '\0'; i++)
        kind = kind * 31 + (unsigned char)reason[i];
    return (int)(kind % FAILURE_KINDS + 1) * GROUPS + item->group;
}

static struct stream *stream_of_cause(struct relay *relay, int cause)
{
    return &relay->streams[(unsigned)cause / 65536 % RELAY_STREAMS_MAX];
}

static bool is_untried(int cause)
{
    return cause % 65536 < GROUPS;
}

/* NULL if the list is full. The cause then comes up again in a later survey. */
static struct credit *credit_of(struct relay *relay, int cause)
{
    for (int i = 0; i < relay->credit_count; i++) {
        if (relay->credits[i].cause == cause)
            return &relay->credits[i];
    }
    if (relay->credit_count == CREDITS_MAX)
        return NULL;
    relay->credits[relay->credit_count] = (struct credit){.cause = cause};
    return &relay->credits[relay->credit_count++];
}

void trial_end(struct relay *relay, struct aggregate *aggregate)
{
    relay->trial_count -= aggregate->trial != 0;
    aggregate->trial = 0;
}

void trial_passed(struct relay *relay, struct aggregate *aggregate)
{
    struct credit *credit = aggregate->trial != 0 ? credit_of(relay, aggregate->trial) : NULL;
    if (credit != NULL) {
        credit->retries = MIN_OF(credit->retries + EARNED_RETRIES, relay->limits.max_active);
        relay_request_scan(relay);
    }
    trial_end(relay, aggregate);
}

/* Not pushed back by later calls, or a steady trickle of failures would stop all retries. */
void retries_pause(struct stream *stream, int64_t now_us)
{
    if (stream->survey_us == 0)
        stream->survey_us = now_us + SURVEY_PAUSE_US;
}

/* An eighth of the limit is kept for trials, and in trial_slots_free a quarter for the others. */
int plain_slots_free(const struct relay *relay)
{
    int most = relay->limits.max_active;
    return MAX_OF(0, most - relay->active_count - MAX_OF(0, most / 8 - relay->trial_count));
}

static int trial_slots_free(const struct relay *relay)
{
    int most = relay->limits.max_active;
    return MIN_OF(most - relay->active_count, most - most / 4 - relay->trial_count);
}

static bool may_retry(const struct stream *stream)
{
    return stream->open && stream->unlisted_from == RELAY_NEVER;
}

static void drop_spent_credits(struct relay *relay)
{
    int kept = 0;
    for (int i = 0; i < relay->credit_count; i++) {
        if (relay->credits[i].retries > 0 && may_retry(stream_of_cause(relay, relay->credits[i].cause)))
            relay->credits[kept++] = relay->credits[i];
    }
    relay->credit_count = kept;
}

void plan_activations(struct relay *relay, int64_t now_us)
{
    struct fetch_request *request = &relay->query.request;
    int room = request->lanes.count > 0 ? trial_slots_free(relay) : 0;
    request->unwanted.count = request->causes.count = request->cause_limits.count = request->survey.count = 0;
    for (int id = 1; id < relay->stream_top; id++) {
        struct stream *stream = &relay->streams[id];
        if (stream->survey_us > now_us)
            continue;
        stream->survey_us = 0;
        if (may_retry(stream))
            numbers_push(&request->survey, id);
    }
    drop_spent_credits(relay);
    for (int i = 0; i < relay->credit_count && room > 0; i++) {
        int limit = MIN_OF(relay->credits[i].retries, MAX_OF(1, room / (relay->credit_count - i)));
        numbers_push(&request->causes, relay->credits[i].cause);
        numbers_push(&request->cause_limits, limit);
        room -= limit;
    }
    request->max_active = plain_slots_free(relay);
    if (request->max_active == 0 && request->causes.count == 0)
        return;
    const struct aggregate *aggregate;
    TAILQ_FOREACH (aggregate, &relay->active, active_entry)
        numbers_push(&request->unwanted, aggregate->ref);
    for (int i = 0; i < relay->doubt_count; i++)
        numbers_push(&request->unwanted, relay->doubts[i].ref);
}

static void activate(struct relay *relay, int64_t ref, int cause)
{
    if ((cause != 0 ? trial_slots_free(relay) : plain_slots_free(relay)) <= 0)
        return;
    struct aggregate *aggregate = aggregate_get(relay, ref);
    if (aggregate_is_closed(aggregate) || aggregate->active)
        return;
    aggregate_set_active(relay, aggregate, true);
    aggregate->trial = cause;
    relay->trial_count += cause != 0;
    aggregate->fresh = true;
    aggregate->exhausted = false;
    aggregate->last_seq = 0;
    aggregate->quota = cause != 0 ? 1 : FIRST_QUOTA;
}

static void spend_credits(struct relay *relay, const struct numbers *due_causes)
{
    for (int i = 0; i < relay->query.request.causes.count; i++) {
        struct credit *credit = credit_of(relay, (int)relay->query.request.causes.at[i]);
        int found = 0;
        for (int j = 0; j < due_causes->count; j++)
            found += due_causes->at[j] == relay->query.request.causes.at[i];
        if (credit != NULL)
            credit->retries = found > 0 ? credit->retries - found : 0;
    }
}

static int count_trials(const struct relay *relay, int cause)
{
    int count = 0;
    const struct aggregate *aggregate;
    TAILQ_FOREACH (aggregate, &relay->active, active_entry)
        count += aggregate->trial == cause;
    return count;
}

/* Shares out retries among the causes of one stream, going on from where the last survey ended. */
static void grant(struct relay *relay, const int64_t *causes, int count, int64_t now_us)
{
    struct stream *stream = stream_of_cause(relay, (int)causes[0]);
    int share = MAX_OF(1, SURVEY_RETRIES / count);
    int most_trials = MAX_OF(1, MIN_OF(SURVEY_RETRIES, relay->limits.max_active / 8));
    int first = 0;
    while (first < count && causes[first] <= stream->last_cause)
        first++;
    retries_pause(stream, now_us);
    for (int i = 0, granted = 0; i < count && granted < SURVEY_RETRIES; i++) {
        int cause = (int)causes[(first + i) % count];
        int retries = MIN_OF(share, most_trials - count_trials(relay, cause));
        struct credit *credit = retries > 0 ? credit_of(relay, cause) : NULL;
        if (credit == NULL)
            continue;
        granted += retries;
        /* These have not failed themselves, so many may be tried at once. */
        if (is_untried(cause) && groups_have_slack(relay, stream))
            retries = MAX_OF(retries, relay->limits.max_active / 2 - relay->trial_count);
        credit->retries = MAX_OF(credit->retries, retries);
        stream->last_cause = cause;
    }
}

void take_activations(struct relay *relay, const struct scan_summary *summary, int64_t now_us)
{
    const struct numbers *causes = &summary->surveyed;
    for (int i = 0; i < summary->due_refs.count && i < summary->due_causes.count; i++)
        activate(relay, summary->due_refs.at[i], (int)summary->due_causes.at[i]);
    spend_credits(relay, &summary->due_causes);
    for (int first = 0, end = 0; first < causes->count; first = end) {
        while (end < causes->count && causes->at[end] / 65536 == causes->at[first] / 65536)
            end++;
        grant(relay, causes->at + first, end - first, now_us);
    }
    drop_spent_credits(relay);
    if (relay->credit_count > 0 && trial_slots_free(relay) > 0)
        relay->must_scan = true;
}
