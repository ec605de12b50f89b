/* What publishers tell each other in their heartbeats: how each stream stands for them, their claims of
 * a loss, and their vote_note. Times travel as ages, since no two clocks agree. */
#include "outbox.h"

#include "outboxd/base/json.h"

#include <stdlib.h>

static void add_age(cJSON *object, const char *name, int64_t at_ms, int64_t now_ms)
{
    if (at_ms != 0)
        json_add_int(object, name, now_ms - at_ms);
}

static cJSON *write_stream(const struct outbox_stream *stream, int64_t now_ms)
{
    const struct stream_note *note = &stream->outbox->readiness.streams[stream->id].note;
    const struct vote_note *own = &stream->vote.own;
    cJSON *item = cJSON_CreateObject();
    json_add_int(item, "id", stream->id);
    json_add_int(item, "era", stream->era);
    add_age(item, "failing_ms", note->failing_ms, now_ms);
    add_age(item, "resting_ms", note->resting_ms, now_ms);
    add_age(item, "checked_ms", note->checked_ms, now_ms);
    add_age(item, "stored_ms", note->stored_ms, now_ms);
    if (own->answered != 0) {
        json_add_int(item, "answered", own->answered);
        cJSON_AddBoolToObject(item, "opposes", own->opposes);
    }
    if (own->claim.number != 0) {
        char id[UUID_TEXT_SIZE];
        text_format_uuid(own->claim.event_id, id);
        json_add_int(item, "claim", own->claim.number);
        json_add_int(item, "stream_seq", own->claim.stream_seq);
        json_add_text(item, "event_id", id);
    }
    return item;
}

char *notes_write(const struct outbox *outbox)
{
    const struct connection *connection = outbox->publisher->connection;
    cJSON *notes = cJSON_CreateObject();
    cJSON *streams = connection != NULL ? cJSON_AddArrayToObject(notes, "streams") : NULL;
    int64_t now_ms = clock_now_ms();
    bool claims = false;
    const struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        if (streams != NULL && stream->in_use && stream->state == STREAM_OK) {
            cJSON_AddItemToArray(streams, write_stream(stream, now_ms));
            claims = claims || stream->vote.state == VOTE_OPEN;
        }
    }
    if (connection != NULL) {
        json_add_text(notes, "login", connection->site.login);
        json_add_text(notes, "address", connection->site.address);
        json_add_text(notes, "server", connection->site.server);
    }
    json_add_text(notes, "problem", outbox_problem(outbox));
    cJSON_AddBoolToObject(notes, "stray", outbox->readiness.state == READINESS_STRAY);
    cJSON_AddBoolToObject(notes, "claims", claims);
    cJSON_AddBoolToObject(notes, "asks", readiness_wants_notes(&outbox->readiness));
    char *text = cJSON_PrintUnformatted(notes);
    cJSON_Delete(notes);
    return text;
}

static int64_t read_age(const cJSON *object, const char *name, int64_t noted_ms)
{
    return cJSON_IsNumber(json_member(object, name)) ? MAX_OF(1, noted_ms - json_int(object, name)) : 0;
}

static struct stream_note read_note(const cJSON *item, int64_t noted_ms)
{
    int64_t failing_ms = read_age(item, "failing_ms", noted_ms);
    return (struct stream_note){
        .failing = failing_ms != 0,
        .failing_ms = failing_ms,
        .resting_ms = read_age(item, "resting_ms", noted_ms),
        .checked_ms = read_age(item, "checked_ms", noted_ms),
        .stored_ms = read_age(item, "stored_ms", noted_ms),
    };
}

/* A publisher that has not yet loaded this era has no claim, and has answered none. */
static struct vote_note read_testimony(const cJSON *item, int era)
{
    struct vote_note vote_note = {0};
    const char *id = json_text(item, "event_id");
    if (json_int(item, "era") != era)
        return vote_note;
    vote_note.answered = json_int(item, "answered");
    vote_note.opposes = json_bool(item, "opposes");
    if (id != NULL && text_parse_uuid(id, strlen(id), vote_note.claim.event_id)) {
        vote_note.claim.number = json_int(item, "claim");
        vote_note.claim.stream_seq = json_int(item, "stream_seq");
    }
    return vote_note;
}

static const cJSON *find_stream(const cJSON *peer, int id)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, json_member(peer, "streams")) {
        if (json_int(item, "id") == id)
            return item;
    }
    return NULL;
}

void notes_read(struct outbox *outbox, const cJSON *peers)
{
    size_t count = (size_t)cJSON_GetArraySize(peers);
    struct peer_notes *notes = memory_zeroed(count, sizeof *notes);
    struct vote_note *vote_notes = memory_zeroed(count, sizeof *vote_notes);
    int64_t now_ms = clock_now_ms();
    /* The earliest moment at which the database can have taken the ages. */
    int64_t sent_ms = outbox->lease.ownership.sent_us / 1000;
    struct outbox_stream *stream;
    STAILQ_FOREACH (stream, &outbox->stream_list, next) {
        if (!cJSON_IsArray(peers) || !stream->in_use)
            continue;
        size_t testified = 0;
        struct peer_notes *note = notes;
        for (const cJSON *peer = peers->child; peer != NULL; peer = peer->next, note++) {
            const cJSON *item = find_stream(peer, stream->id);
            int64_t noted_ms = sent_ms - json_int(peer, "age_ms");
            const char *login = json_text(peer, "login");
            note->same_login = login != NULL && outbox->publisher->connection != NULL &&
                               strcmp(login, outbox->publisher->connection->site.login) == 0;
            note->streams[stream->id] = read_note(item, noted_ms);
            if (item != NULL)
                vote_notes[testified++] = read_testimony(item, stream->era);
        }
        if (vote_hear(&stream->vote, vote_notes, testified, now_ms))
            stream->check_after_ms = stream->routine_ms = 0;
    }
    /* If the heartbeat was sent before notes were wanted, their absence shows nothing. */
    if (cJSON_IsArray(peers) || !readiness_wants_notes(&outbox->readiness))
        readiness_hear(&outbox->readiness, notes, count, now_ms);
    free(notes);
    free(vote_notes);
    outbox_review_readiness(outbox);
}
