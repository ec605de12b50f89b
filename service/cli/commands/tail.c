#include "../line.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/cli/command.h"
#include "outboxd/nats/stream.h"
#include "outboxd/store/schema.h"

#include <errno.h>
#include <stdio.h>

enum {
    STREAM_POLL_MS = 200
};

struct tail {
    int64_t from; /* 0 for the start; below 0, counted from the end */
    int64_t limit;
    bool follow;
    char stream[256];
};

static bool print_messages(struct reader *reader, const struct tail *tail, struct error *error)
{
    for (int64_t printed = 0; printed < tail->limit;) {
        struct stored_message message;
        enum reader_result result = reader_next(reader, 1000, &message, error);
        if (result == READER_FAILED || result == READER_END)
            return result == READER_END;
        if (result == READER_MESSAGE) {
            line_print(tail->stream, &message);
            printed++;
        }
        if (((result == READER_IDLE || message.pending == 0) && fflush(stdout) != 0) || ferror(stdout)) {
            /* A closed pipe, as with `| head`, ends the command without an error. */
            bool closed = errno == EPIPE;
            error_set(error, ERROR_FAILED, "cannot write: %m");
            return closed && freopen("/dev/null", "w", stdout) != NULL;
        }
    }
    return true;
}

/* The first `outboxd run`, started a moment ago, may not have made the stream yet. */
static bool await_stream(struct broker *broker, struct tail *tail, struct stream_info *info,
                         struct error *error)
{
    for (bool first = true; !stream_describe(broker, tail->stream, info, error); first = false) {
        if (error->api_code != API_STREAM_NOT_FOUND)
            return false;
        if (!tail->follow)
            return error_set(error, ERROR_FAILED,
                             "stream %s does not exist; `outboxd run` creates the default one", tail->stream);
        if (first)
            log_info("waiting for stream %s; `outboxd run` creates the default one", tail->stream);
        /* The stream is empty now, so print it from its start. */
        tail->from = MAX_OF(tail->from, 0);
        clock_sleep_ms(STREAM_POLL_MS);
    }
    return true;
}

static bool read_stream(struct broker *broker, struct tail *tail, const char *filter, struct error *error)
{
    struct stream_info info;
    if (!await_stream(broker, tail, &info, error))
        return false;
    stream_info_free(&info);
    if (!info.readable)
        return error_set(
            error, ERROR_FAILED,
            "stream %s has work-queue or interest retention, so reading it would take messages from its "
            "consumers",
            tail->stream);
    const struct reader_options options = {
        .stream = tail->stream,
        .filter = filter,
        .start_seq = tail->from >= 0                   ? tail->from
                     : info.last_seq + tail->from >= 0 ? info.last_seq + tail->from + 1
                                                       : 0,
        .end_seq = tail->follow ? 0 : info.last_seq,
    };
    if (!tail->follow && info.last_seq == 0)
        return true;
    struct reader *reader = reader_open(broker, &options);
    bool succeeded = print_messages(reader, tail, error);
    reader_close(reader);
    return succeeded;
}

static bool name_stream(const struct arguments *arguments, struct tail *tail, struct error *error)
{
    const char *given = arguments_text(arguments, "stream");
    if (given != NULL) {
        snprintf(tail->stream, sizeof tail->stream, "%s", given);
        return (*given != '\0' && strpbrk(given, " \t\r\n.*>") == NULL) ||
               error_set(error, ERROR_USAGE,
                         "--stream must be a stream's name, without space or any of . * >");
    }
    struct db *db = schema_connect(arguments_database(arguments), error);
    struct topology *topology = db != NULL ? schema_topology(db, error) : NULL;
    db_close(db);
    if (topology == NULL)
        return error_wrap(error, "cannot look up the stream, which --stream can name instead");
    snprintf(tail->stream, sizeof tail->stream, "%s", topology->fallback.stream->name);
    topology_free(topology);
    return true;
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct tail tail = {.from = -10, .limit = INT64_MAX, .follow = !arguments_switch(arguments, "no-follow")};
    if (arguments_switch(arguments, "all") && arguments_given(arguments, "from"))
        return error_set(error, ERROR_USAGE, "give --all or --from, not both");
    if (arguments_switch(arguments, "all"))
        tail.from = 0;
    if (!arguments_number(arguments, "from", 1, INT64_MAX, &tail.from, error) ||
        !arguments_number(arguments, "limit", 1, INT64_MAX, &tail.limit, error) ||
        !name_stream(arguments, &tail, error))
        return false;
    struct broker *broker = broker_connect(arguments_nats(arguments), error);
    bool succeeded =
        broker != NULL && read_stream(broker, &tail, arguments_text(arguments, "subject"), error);
    broker_close(broker);
    return succeeded;
}

const struct command command_tail = {
    .name = "tail",
    .summary = "Print the stream's events as JSON Lines",
    .details =
        "It starts with the last ten messages, and waits for more. With --stream it needs no database.",
    .examples = "outboxd tail\n"
                "outboxd tail --all --no-follow | jq .payload\n"
                "outboxd tail --stream ORDERS --subject 'orders.placed.>' --limit 1",
    .uses = USES_DATABASE | USES_NATS | USES_JSON,
    .flags =
        (const struct flag[]){
            {"stream", "NAME", NULL, "The stream, if not the outbox's default one", 0},
            {"subject", "FILTER", NULL, "Only messages on these subjects", 0},
            {"all", NULL, NULL, "Start at the stream's first message", 0},
            {"from", "SEQ", NULL, "Start at this stream sequence", 0},
            {"limit", "N", NULL, "Stop after this many", 0},
            {"no-follow", NULL, NULL, "Stop at the stream's end", 0},
            {0},
        },
    .run = run,
};
