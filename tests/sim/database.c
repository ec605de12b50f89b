/* The writers, and the contracts of the SQL functions that the relay calls. */
#include "world.h"

#include <string.h>

static void emit(struct world *world, int writer)
{
    int ref = pick(world, 100) < world->hot_share ? 0 : (int)pick(world, AGGREGATES);
    int *lock = &world->aggregates[ref].locked_by;
    if (world->event_count == WRITTEN_MAX || (*lock != 0 && *lock != writer + 1))
        return;
    *lock = writer + 1;
    world->events[world->event_count++] = (struct event){
        .ref = ref,
        .writer = writer,
        .seq = ++world->aggregates[ref].last_seq,
        .size = pick(world, 20) == 0 ? (size_t)pick(world, 20000) : 100,
        .poison = fault(world, 150),
    };
}

static void finish(struct world *world, int writer, bool commit)
{
    for (int i = 0; i < world->event_count; i++) {
        if (world->events[i].state == EVENT_UNCOMMITTED && world->events[i].writer == writer)
            world->events[i].state = commit ? EVENT_QUEUED : EVENT_ROLLED_BACK;
    }
    for (int ref = 0; ref < AGGREGATES; ref++) {
        if (world->aggregates[ref].locked_by != writer + 1)
            continue;
        if (commit)
            world->aggregates[ref].committed_seq = world->aggregates[ref].last_seq;
        world->aggregates[ref].last_seq = world->aggregates[ref].committed_seq;
        world->aggregates[ref].locked_by = 0;
    }
    world->writers[writer].xact = 0;
}

struct event *database_commit(struct world *world, int ref)
{
    REQUIRE(world->event_count < EVENTS_MAX);
    struct event *event = &world->events[world->event_count++];
    world->aggregates[ref].committed_seq = ++world->aggregates[ref].last_seq;
    *event = (struct event){.state = EVENT_QUEUED,
                            .ref = ref,
                            .seq = world->aggregates[ref].last_seq,
                            .size = 100,
                            .committed_us = world->now_us};
    return event;
}

void database_write(struct world *world)
{
    for (int writer = 0; writer < WRITERS; writer++) {
        if (world->writers[writer].xact != 0 && world->now_us >= world->writers[writer].ends_us) {
            finish(world, writer, pick(world, 8) != 0);
        } else if (world->writers[writer].xact != 0) {
            if (world->faults && pick(world, 60) == 0)
                emit(world, writer);
        } else if (world->faults && pick(world, 30) == 0) {
            world->writers[writer].xact = ++world->last_xact;
            world->writers[writer].ends_us =
                world->now_us + pick(world, pick(world, 12) == 0 ? 700000 : 8000);
            for (int64_t count = pick(world, pick(world, 8) == 0 ? 20 : 3); count > 0; count--)
                emit(world, writer);
        }
    }
}

static bool contains(const struct numbers *numbers, int64_t wanted)
{
    for (int i = 0; i < numbers->count; i++) {
        if (numbers->at[i] == wanted)
            return true;
    }
    return false;
}

static struct numbers writers_before(const struct world *world, int64_t xact, int64_t *storage)
{
    struct numbers found = {storage, 0};
    for (int writer = 0; writer < WRITERS; writer++) {
        if (world->writers[writer].xact != 0 && world->writers[writer].xact < xact)
            storage[found.count++] = world->writers[writer].xact;
    }
    return found;
}

static bool is_due(const struct world *world, int ref)
{
    return world->aggregates[ref].isolation.present &&
           world->aggregates[ref].isolation.retry_us <= world->now_us;
}

static bool is_offered(const struct world *world, const struct relay_query *query, int ref)
{
    return is_due(world, ref) && contains(&query->request.lanes, lane_of(ref));
}

static int cause_of_ref(const struct world *world, int ref)
{
    const struct isolation *isolation = &world->aggregates[ref].isolation;
    return isolation->stream == 0 ? 0 : isolation->stream * 65536 + isolation->cause;
}

/* For a cause, takes the newest and the oldest in turn. For none, takes the oldest. */
static void find_due_for(const struct world *world, struct publisher *publisher, int64_t cause, int64_t most)
{
    struct scan_summary *summary = &publisher->summary;
    int due[REFS_MAX];
    int count = 0;
    for (int ref = 0; ref < world->ref_count; ref++) {
        if (cause_of_ref(world, ref) == cause && is_offered(world, publisher->query, ref) &&
            !contains(&publisher->query->request.unwanted, ref))
            due[count++] = ref;
    }
    for (int taken = 0; taken < most && count > 0; taken++) {
        int sign = cause != 0 && taken % 2 == 0 ? -1 : 1;
        int best = 0;
        for (int i = 1; i < count; i++) {
            if (sign * world->aggregates[due[i]].isolation.retry_us <
                sign * world->aggregates[due[best]].isolation.retry_us)
                best = i;
        }
        expect(world, summary->due_refs.count < DUE_MAX, "the due aggregates that are asked for are bounded");
        publisher->due_refs[summary->due_refs.count++] = due[best];
        publisher->due_causes[summary->due_causes.count++] = cause;
        due[best] = due[--count];
    }
}

static void survey(const struct world *world, struct publisher *publisher)
{
    struct numbers *causes = &publisher->summary.surveyed;
    for (int ref = 0; ref < world->ref_count; ref++) {
        int cause = cause_of_ref(world, ref);
        if (cause == 0 || !is_offered(world, publisher->query, ref) ||
            !contains(&publisher->query->request.survey, cause / 65536) || contains(causes, cause))
            continue;
        int at = causes->count++;
        for (; at > 0 && causes->at[at - 1] > cause; at--)
            causes->at[at] = causes->at[at - 1];
        causes->at[at] = cause;
    }
}

static void find_due(const struct world *world, struct publisher *publisher)
{
    const struct relay_query *query = publisher->query;
    publisher->summary.due_refs.at = publisher->due_refs;
    publisher->summary.due_causes.at = publisher->due_causes;
    publisher->summary.surveyed.at = publisher->causes;
    for (int i = 0; i < query->request.causes.count; i++)
        find_due_for(world, publisher, query->request.causes.at[i], query->request.cause_limits.at[i]);
    find_due_for(world, publisher, 0, query->request.max_active);
    survey(world, publisher);
}

/* A query plan may return a lane's rows in another order than the relay expects. */
static void shuffle_rows(struct world *world, struct publisher *publisher)
{
    for (int i = 0; i + 2 < publisher->row_count; i++) {
        int *rows = &publisher->rows[i];
        int ref = world->events[rows[0]].ref;
        if (world->events[rows[1]].ref == ref && world->events[rows[2]].ref == ref && fault(world, 200)) {
            int first = rows[0];
            rows[0] = rows[1];
            rows[1] = first;
        }
    }
}

/* Writers go on between the function's statements. */
static void scan(struct world *world, struct publisher *publisher)
{
    const struct relay_query *query = publisher->query;
    struct scan_summary *summary = &publisher->summary;
    summary->last = world->event_count;
    summary->before = writers_before(world, query->request.since_xact, publisher->before);
    summary->starts = (struct numbers){publisher->starts, query->request.lanes.count};
    database_write(world);
    int64_t start_of[LANES];
    int64_t low = summary->last;
    for (int lane = 0; lane < LANES; lane++)
        start_of[lane] = RELAY_NEVER;
    for (int l = 0; l < query->request.lanes.count; l++) {
        int64_t lane = query->request.lanes.at[l];
        start_of[lane] = publisher->starts[l] =
            MAX_OF(query->request.scan_from.at[l], world->lanes[lane].floor);
        low = MIN_OF(low, start_of[lane]);
    }
    summary->reach = low + 60 <= MIN_OF(query->request.horizon, summary->last) ? low + 60 : summary->last;
    database_write(world);
    int64_t bytes = 0;
    for (int i = (int)low; i < summary->reach; i++) {
        const struct event *event = &world->events[i];
        if (event->state != EVENT_QUEUED || i < start_of[lane_of(event->ref)] ||
            world->aggregates[event->ref].isolation.present || contains(&query->request.known, i + 1) ||
            publisher->row_count == query->request.max_rows || bytes >= query->request.max_bytes)
            continue;
        publisher->rows[publisher->row_count++] = i;
        bytes += (int64_t)event->size;
    }
    database_write(world);
    find_due(world, publisher);
    summary->after = writers_before(world, query->request.since_xact, publisher->after);
    summary->xact = summary->last > query->request.xact_above ? ++world->last_xact : 0;
}

static void fetch_isolated(const struct world *world, struct publisher *publisher)
{
    const struct relay_query *query = publisher->query;
    int64_t bytes = 0;
    for (int a = 0; a < query->request.refs.count; a++) {
        for (int i = 0, taken = 0; i < world->event_count && taken < query->request.quotas.at[a] &&
                                   bytes < query->request.max_bytes;
             i++) {
            const struct event *event = &world->events[i];
            if (event->state == EVENT_QUEUED && event->ref == query->request.refs.at[a] &&
                event->seq > query->request.after_seqs.at[a]) {
                publisher->rows[publisher->row_count++] = i;
                bytes += (int64_t)event->size;
                taken++;
            }
        }
    }
}

static bool has_queued(const struct world *world, int64_t ref)
{
    for (int i = 0; i < world->event_count; i++) {
        if (world->events[i].state == EVENT_QUEUED && world->events[i].ref == ref)
            return true;
    }
    return false;
}

static bool owns(const struct world *world, int index, int lane)
{
    return world->lanes[lane].owner == index + 1 &&
           world->lanes[lane].token == world->publishers[index].tokens[lane];
}

static bool isolate(struct world *world, int index)
{
    const struct publisher *publisher = &world->publishers[index];
    for (int lane = 0; lane < LANES; lane++) {
        if (publisher->tokens[lane] != 0 && !owns(world, index, lane))
            return false;
    }
    for (int i = 0; i < publisher->query->change_count; i++) {
        const struct isolation_change *change = &publisher->query->changes[i];
        struct isolation *isolation = &world->aggregates[change->ref].isolation;
        if (change->kind == CHANGE_RELEASE) {
            isolation->present = isolation->present && has_queued(world, change->ref);
        } else if (change->kind == CHANGE_PARK) {
            expect(world, world->events[change->pos - 1].poison || !world->faults,
                   "only a rejected event is parked");
            *isolation = (struct isolation){.present = true, .retry_us = RELAY_NEVER};
        } else {
            bool repeated = isolation->present && isolation->seq == change->seq && isolation->cause > 255 &&
                            change->cause > 255;
            *isolation = (struct isolation){
                true, change->stream, change->cause + (repeated ? RELAY_CAUSE_REPEATED : 0), change->seq,
                world->now_us + (change->stream != 0 ? pick(world, 60000) : 0)};
        }
    }
    return true;
}

static void raise_floors(struct world *world, int index)
{
    const struct numbers *floors = &world->publishers[index].query->request.scan_from;
    for (int lane = 0; lane < floors->count; lane++) {
        if (owns(world, index, lane))
            world->lanes[lane].floor = MAX_OF(world->lanes[lane].floor, floors->at[lane]);
    }
    for (int i = 0; i < world->event_count; i++) {
        const struct event *event = &world->events[i];
        expect(world,
               i >= world->lanes[lane_of(event->ref)].floor || event->state == EVENT_MARKED ||
                   event->state == EVENT_ROLLED_BACK ||
                   (event->state == EVENT_QUEUED && world->aggregates[event->ref].isolation.present),
               "every event up to its lane's floor is decided, and marked or isolated");
    }
}

static void mark(struct world *world, int index)
{
    expect(world, world->events[index].stream_seq != 0, "only a stored event is marked");
    world->events[index].state = EVENT_MARKED;
}

void database_run_query(struct world *world, int index)
{
    struct publisher *publisher = &world->publishers[index];
    publisher->row_count = 0;
    publisher->query_succeeded = true;
    publisher->summary = (struct scan_summary){.last = world->event_count};
    if (publisher->query->kind == QUERY_SCAN)
        scan(world, publisher);
    else if (publisher->query->kind == QUERY_FETCH_ISOLATED)
        fetch_isolated(world, publisher);
    else if (publisher->query->kind == QUERY_ISOLATE)
        publisher->query_succeeded = isolate(world, index);
    else if (publisher->query->kind == QUERY_FLOORS)
        raise_floors(world, index);
    shuffle_rows(world, publisher);
    for (int lane = 0; lane < LANES; lane++)
        memcpy(publisher->checkpoints[lane], world->lanes[lane].checkpoints,
               sizeof publisher->checkpoints[lane]);
    for (int i = 0; publisher->query->kind == QUERY_MARK && i < publisher->mark_count; i++)
        mark(world, publisher->marks[i]);
}

static void save_checkpoint(struct world *world, int lane, int stream, int64_t checkpoint)
{
    world->lanes[lane].checkpoints[stream] = checkpoint;
    /* Otherwise a publish that was given up may be stored at any time. */
    for (int i = 0; i < world->event_count && world->short_window; i++) {
        const struct event *event = &world->events[i];
        expect(world,
               event->state != EVENT_QUEUED || lane_of(event->ref) != lane ||
                   stream_of(world, event->ref) != stream || event->stream_seq == 0 ||
                   event->stream_seq > checkpoint,
               "every message up to its lane's checkpoint is marked");
    }
}

int database_heartbeat(struct world *world, int index, const bool releases[LANES])
{
    const struct publisher *publisher = &world->publishers[index];
    world->leases_us[index] = world->now_us + LEASE_US;
    int owned = 0;
    for (int lane = 0; lane < LANES; lane++) {
        for (int stream = 1; stream <= STREAMS && owns(world, index, lane); stream++) {
            int64_t checkpoint = relay_checkpoint(publisher->relay, stream);
            if (checkpoint >= 0 && relay_lane_is_read(publisher->relay, lane))
                save_checkpoint(world, lane, stream, checkpoint);
        }
        int owner = world->lanes[lane].owner;
        if (owner != 0 &&
            (world->leases_us[owner - 1] <= world->now_us || (owner == index + 1 && releases[lane])))
            world->lanes[lane].owner = 0;
        owned += world->lanes[lane].owner == index + 1;
    }
    int live = 0;
    int rank = 0;
    for (int other = 0; other < PUBLISHERS; other++) {
        live += world->leases_us[other] > world->now_us;
        rank = other == index ? live : rank;
    }
    REQUIRE(live > 0);
    int share = (LANES + live - rank) / live;
    for (int lane = 0; lane < LANES && owned < share; lane++) {
        if (world->lanes[lane].owner == 0) {
            world->lanes[lane].owner = index + 1;
            world->lanes[lane].token++;
            owned++;
        }
    }
    return share;
}

bool database_has_due(const struct world *world, int index)
{
    for (int ref = 0; ref < world->ref_count; ref++) {
        if (is_due(world, ref) && world->lanes[lane_of(ref)].owner == index + 1)
            return true;
    }
    return false;
}

int64_t database_read_back(struct world *world, int index, struct relay_check *check)
{
    int64_t from = check->read_from;
    int64_t to = world->streams[check->stream].last_seq;
    for (int lane = 0; lane < LANES && check->kind == CHECK_FULL; lane++) {
        if (world->publishers[index].tokens[lane] != 0 && relay_check_covers(check, lane))
            from = MIN_OF(from, world->lanes[lane].checkpoints[check->stream]);
    }
    if (check->kind == CHECK_LANES && to - from > world->stretch)
        to = check->stopped_at = from + world->stretch;
    for (int i = 0; i < world->event_count; i++) {
        const struct event *event = &world->events[i];
        if (stream_of(world, event->ref) == check->stream && event->stream_seq > from &&
            event->stream_seq <= to)
            mark(world, i);
    }
    return MAX_OF(0, to - from);
}
