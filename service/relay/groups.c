/* How the deliveries of one stream share its window and the memory.
 *
 * They fall into groups that are likely to fail together, and the groups take turns. A group is
 * silent if none of its sends is answered although the stream answers later ones, or a check. Its
 * sends then occupy the window until they time out, so the other groups may exceed the window by half,
 * and the silent one is kept to the lower half. If its waiting deliveries crowd the memory, their
 * aggregates are isolated untried, which lets the scan reach what lies behind them. */
#include "state.h"

enum {
    /* A group or stream that is unanswered, or a stream that is being checked, counts as blocked after this
     * long. */
    BLOCKED_US = 250000,
    /* A silent group may always use this part of the window, or it could never show that it has recovered. */
    LEAST_SHARE = 128,
};

struct group *group_of(struct relay *relay, const struct relay_item *item)
{
    return &relay->streams[item->stream].groups[item->group];
}

/* Whether less than so many halves of the window are in use. */
static bool is_within(const struct relay *relay, const struct stream *stream, int halves)
{
    return stream->in_flight_count < relay->limits.in_flight * halves / 2 &&
           stream->in_flight_bytes < relay->limits.bytes / 4 * (size_t)halves;
}

static bool has_room(const struct relay *relay, const struct stream *stream)
{
    return is_within(relay, stream, stream->has_silent ? 3 : 2);
}

bool groups_have_slack(const struct relay *relay, const struct stream *stream)
{
    return !stream->has_silent || is_within(relay, stream, 1);
}

static bool may_send(const struct relay *relay, const struct group *group)
{
    return !group->silent || is_within(relay, group->stream, 1) ||
           (group->in_flight_count < MAX_OF(1, relay->limits.in_flight / LEAST_SHARE) &&
            group->in_flight_bytes <= relay->limits.bytes / 2 / LEAST_SHARE);
}

struct aggregate *groups_next(const struct relay *relay, struct stream *stream)
{
    struct group *group = has_room(relay, stream) ? TAILQ_FIRST(&stream->turns) : NULL;
    while (group != NULL && !may_send(relay, group))
        group = TAILQ_NEXT(group, turn);
    if (group == NULL)
        return NULL;
    TAILQ_REMOVE(&stream->turns, group, turn);
    TAILQ_INSERT_TAIL(&stream->turns, group, turn);
    return TAILQ_FIRST(&group->ready);
}

void group_sending(struct group *group, int64_t now_us)
{
    if (group->in_flight_count == 0)
        group->stalled_us = now_us;
    if (group->unanswered_us == 0)
        group->unanswered_us = now_us;
}

void group_answered(struct group *group, const struct item *item, int send_length, int64_t now_us)
{
    group->silent = false;
    group->unanswered_us = group->in_flight_count > send_length ? now_us : 0;
    group->stalled_us = group->stream->answered_us = now_us;
    group->stream->heard_us = MAX_OF(group->stream->heard_us, item->since_us);
}

/* On a slow network a check overtakes sends, so it shows them to be lost only if no answers come in. */
void groups_check_passed(struct stream *stream, int64_t now_us)
{
    if (stream->answered_us < now_us - BLOCKED_US)
        stream->heard_us = MAX_OF(stream->heard_us, now_us - BLOCKED_US);
    stream->wants_proof = false;
}

static bool is_stalled(const struct group *group, int64_t now_us)
{
    return group->in_flight_count > 0 && group->stalled_us < now_us - BLOCKED_US;
}

/* Whether nothing at all goes to it. */
static bool is_blocked(const struct relay *relay, const struct stream *stream, int64_t now_us)
{
    if (!stream->open)
        return stream->down || stream->closed_us < now_us - BLOCKED_US;
    return !has_room(relay, stream) &&
           MAX_OF(TAILQ_FIRST(&stream->in_flight)->since_us, stream->answered_us) < now_us - BLOCKED_US;
}

void groups_find_silent(const struct relay *relay, struct stream *stream, int64_t now_us)
{
    bool unexplained = false;
    struct group *group;
    stream->has_silent = false;
    TAILQ_FOREACH (group, &stream->pending, pending) {
        if (is_stalled(group, now_us) && group->unanswered_us < stream->heard_us)
            group->silent = true;
        stream->has_silent = stream->has_silent || (group->silent && group->in_flight_count > 0);
        unexplained = unexplained || (!group->silent && is_stalled(group, now_us));
    }
    stream->wants_proof = unexplained && is_blocked(relay, stream, now_us);
}

/* Whether the group's waiting deliveries should leave memory. `working` counts the streams that are not
 * blocked. With none, no other stream could use the memory, so only a silent group leaves. */
static bool must_give_way(const struct relay *relay, const struct group *group, int working, int64_t now_us)
{
    if (is_blocked(relay, group->stream, now_us))
        return working > 0 || (group->stream->open && group->silent);
    return group->stream->open && is_stalled(group, now_us) && (group->silent || working > 1);
}

static bool is_crowded(const struct relay *relay, int working, int64_t now_us)
{
    int waiting = 0;
    size_t bytes = 0;
    for (int id = 1; id < relay->stream_top; id++) {
        const struct group *group;
        TAILQ_FOREACH (group, &relay->streams[id].pending, pending) {
            if (must_give_way(relay, group, working, now_us)) {
                waiting += group->waiting_count;
                bytes += group->waiting_bytes;
            }
        }
    }
    return waiting > relay->limits.items / 8 || bytes > relay->limits.bytes / 8 ||
           (waiting > 0 && plain_slots_free(relay) == 0);
}

void groups_isolate_blocked(struct relay *relay, int64_t now_us)
{
    int working = 0;
    for (int id = 1; id < relay->stream_top; id++)
        working += relay->streams[id].open && !is_blocked(relay, &relay->streams[id], now_us);
    if (!is_crowded(relay, working, now_us))
        return;
    for (struct aggregate *aggregate = TAILQ_FIRST(&relay->aggregates), *next; aggregate != NULL;
         aggregate = next) {
        next = TAILQ_NEXT(aggregate, live);
        const struct item *first = TAILQ_FIRST(&aggregate->waiting);
        const struct group *group = first != NULL ? group_of(relay, &first->shown) : NULL;
        if (group == NULL || !must_give_way(relay, group, working, now_us))
            continue;
        retries_pause(group->stream, now_us);
        /* No reason is stored for a closed stream, since its check has stored one. */
        aggregate_change(relay, aggregate, CHANGE_WAIT, &first->shown,
                         group->stream->open ? "no acknowledgement has come for earlier events" : NULL);
        aggregate_review(relay, aggregate);
    }
}
