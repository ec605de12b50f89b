/* A check of the main stream, as service/publisher makes it: one question a tick. */
#include "world.h"

#include <string.h>

enum {
    REQUEST_MS = 2000,
    RETRY_MS = 500,
    ROUTINE_MS = 3000,
};

static void begin(struct world *world, struct publisher *publisher)
{
    struct check *check = &publisher->check;
    bool serving = ownership_count(&publisher->ownership) > 0;
    bool full = serving ? !publisher->open : !publisher->recognised;
    int top = database_top(world);
    *check = (struct check){
        .running = true,
        .full = full,
        .serving = serving,
        .began_ms = world->now_ms,
        .top = top,
        .top_seq = top >= 0 ? world->database.receipts[top] : 0,
        .quorum.strict = full,
        .decision = vote_take_decision(&publisher->vote, world->now_ms),
        .claim = publisher->vote.asked,
    };
}

static void end(struct world *world, struct publisher *publisher, bool passed, bool opposes)
{
    struct check *check = &publisher->check;
    check->running = false;
    check->due_ms = world->now_ms + (passed ? ROUTINE_MS : RETRY_MS);
    publisher->recognised = passed;
    publisher->open = passed && (publisher->open || (check->full && check->serving));
    if (check->claim.number != 0)
        vote_answer(&publisher->vote, check->claim.number, opposes);
}

static void conclude(struct world *world, struct publisher *publisher, enum outcome outcome, bool opposes)
{
    end(world, publisher, outcome == OUTCOME_PASSED, opposes);
    vote_close(&publisher->vote);
    publisher_take(world, publisher, MAIN, outcome, publisher->check.began_ms);
}

static enum finding find(const struct world *world, const struct description *description, int event,
                         int64_t seq)
{
    if (seq == 0)
        return FOUND_NOTHING;
    return seq <= description->length && world->cluster.log[seq - 1] == event ? FOUND_RECEIPT : FOUND_LOSS;
}

static void read_back(struct world *world, struct publisher *publisher, const struct description *description)
{
    struct check *check = &publisher->check;
    enum quorum_state state = QUORUM_PROVEN;
    if (check->full && check->serving) {
        check->reading.replicated = true;
        check->reading.last_seq = description->length;
        check->reading.reached = cluster_read(world, publisher->node, description->length);
        for (int seq = 1; seq <= check->reading.reached; seq++)
            world->database.receipts[world->cluster.log[seq - 1]] = seq;
        state = proof_of_end(&check->reading);
        check->reading.repeats++;
    }
    int claimed;
    memcpy(&claimed, check->claim.event_id, sizeof claimed);
    bool opposes = find(world, description, claimed, check->claim.stream_seq) != FOUND_LOSS;
    if (state == QUORUM_WAITING)
        check->quorum = (struct quorum){.strict = true};
    else
        conclude(world, publisher, state == QUORUM_PROVEN ? OUTCOME_PASSED : OUTCOME_UNREACHABLE, opposes);
}

static enum ruling judge(const struct world *world, const struct publisher *publisher,
                         const struct description *description, enum finding finding)
{
    const struct database *database = &world->database;
    bool tied = database->known[0] || database->known[1] || database->known[2];
    bool known = database->known[publisher->node] && !database->refuted[publisher->node];
    return proof_judge(&(struct evidence){
        .site = known  ? SITE_KNOWN
                : tied ? SITE_FOREIGN
                       : SITE_FIRST,
        .finding = finding,
        .outbox_used = publisher->check.top >= 0,
        .seen_before = database->created != 0,
        .exists = description->exists,
        .same_creation = description->exists && description->created == database->created,
        .may_create = true,
        .serving = publisher->check.serving,
        .vote = publisher->check.decision,
    });
}

static void act(struct world *world, struct publisher *publisher, const struct description *description)
{
    struct database *database = &world->database;
    struct check *check = &publisher->check;
    enum finding finding = find(world, description, check->top, check->top_seq);
    if (!check->full && (finding == FOUND_LOSS || !description->exists)) {
        publisher->open = publisher->recognised = check->running = false;
        return;
    }
    struct claim claim = {.number = 1 + pick(world, 1 << 20) + (check->serving ? 0 : 1 << 20),
                          .stream_seq = check->top_seq};
    memcpy(claim.event_id, &check->top, sizeof check->top);
    enum ruling ruling = check->full ? judge(world, publisher, description, finding) : RULING_PASS;
    switch (ruling) {
    case RULING_PASS:
        database->known[publisher->node] = true;
        database->refuted[publisher->node] = false;
        database->created = description->created;
        read_back(world, publisher, description);
        break;
    case RULING_REFUTED:
    case RULING_STRAY:
        database->refuted[publisher->node] = database->refuted[publisher->node] || ruling == RULING_REFUTED;
        conclude(world, publisher, OUTCOME_STRAY, false);
        break;
    case RULING_MISSING:
    case RULING_DEFER:
        conclude(world, publisher, ruling == RULING_DEFER ? OUTCOME_DEFERRED : OUTCOME_FAILED, false);
        break;
    case RULING_ASK:
        end(world, publisher, false, false);
        vote_open(&publisher->vote, &claim);
        break;
    case RULING_CREATE:
        database->known[publisher->node] = true;
        if (!cluster_create(world, publisher->node))
            conclude(world, publisher, OUTCOME_UNREACHABLE, false);
        break;
    case RULING_DECLARE:
        if (publisher->era == database->era)
            database_declare_loss(world);
        end(world, publisher, false, false);
        break;
    }
}

void check_tick(struct world *world, struct publisher *publisher)
{
    struct check *check = &publisher->check;
    if (!check->running && world->now_ms >= check->due_ms)
        begin(world, publisher);
    if (!check->running)
        return;
    struct description description;
    if (check->silent_ms == 0 && !cluster_describe(world, publisher->node, &description))
        check->silent_ms = world->now_ms;
    if (check->silent_ms != 0) {
        if (world->now_ms - check->silent_ms >= REQUEST_MS)
            conclude(world, publisher, OUTCOME_UNREACHABLE, false);
        return;
    }
    enum quorum_state state =
        description.exists ? quorum_take(&check->quorum, &description.answer) : QUORUM_PROVEN;
    if (state == QUORUM_STALE)
        conclude(world, publisher, OUTCOME_UNREACHABLE, false);
    else if (state == QUORUM_PROVEN)
        act(world, publisher, &description);
}
