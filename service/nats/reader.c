#include "outboxd/nats/reader.h"

#include "fetch.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/stream.h"
#include "pulls.h"
#include "terms.h"

#include <stdlib.h>

enum {
    RESTARTS_MAX = 5,
    /* Each consumer lands on the leader of five replicas with a chance of 1 in 5. */
    PLACEMENTS_MAX = 64,
    WAIT_MS = 100,
    /* A consumer may count removed messages as pending. A busy server can let the open pulls expire while it
     * looks for the next message, but it then delivers that to the pulls that follow. */
    VAIN_PULLS = 2 * PULLS_OPEN,
    /* A reader that fetches tries for a consumer again after this long. */
    FETCHING_MS = 10000,
};

struct reader {
    struct broker *broker;
    struct reader_options options; /* start_seq moves on, and is 0 while going by time */
    char *stream, *filter;
    /* Since the last message. */
    int restarts, placements;
    struct pulls pulls;
    bool on_leader; /* known of the consumer */

    /* While no consumer can be had. */
    int64_t fetching_until_ms;
    struct error refusal;
    struct fetcher fetcher;
    struct stored_message fetched;
};

struct reader *reader_open(struct broker *broker, const struct reader_options *options)
{
    struct reader *reader = memory_zeroed(1, sizeof *reader);
    reader->broker = broker;
    reader->options = *options;
    reader->options.stream = reader->stream = memory_copy_text(options->stream);
    reader->options.filter = reader->filter = memory_copy_text(options->filter);
    reader->fetcher = (struct fetcher){.broker = broker, .stream = reader->stream};
    return reader;
}

void reader_close(struct reader *reader)
{
    if (reader == NULL)
        return;
    pulls_free(&reader->pulls);
    reader_free_fetched(&reader->fetched);
    free(reader->stream);
    free(reader->filter);
    free(reader);
}

const struct error *reader_refusal(const struct reader *reader)
{
    return reader->fetching_until_ms > 0 ? &reader->refusal : NULL;
}

static enum reader_result advance(struct reader *reader, const struct stored_message *message)
{
    int64_t end_seq = reader->options.end_seq;
    reader->options.start_seq = message->stream_seq + 1;
    reader->restarts = reader->placements = 0;
    return end_seq > 0 && message->stream_seq > end_seq ? READER_END : READER_MESSAGE;
}

/* Afterwards there is a consumer to pull from, or none, and then the next call makes another.
 * Only one on the leader can say that nothing is left: a replica may be behind. */
static bool place_consumer(struct reader *reader, struct error *error)
{
    const struct reader_options *options = &reader->options;
    struct pulls *pulls = &reader->pulls;
    if (!pulls->started) {
        if (++reader->placements > PLACEMENTS_MAX)
            return error_set(error, ERROR_UNAVAILABLE, "no consumer is placed on the stream's leader");
        reader->on_leader = false;
        if (!pulls_start(pulls, reader->broker, options, reader->restarts >= 2, error))
            return false;
    }
    bool at_end = options->end_seq > 0 && (pulls->pending == 0 || pulls->expired_in_vain > 0);
    if (reader->on_leader || !(at_end || options->from_leader))
        return true;
    if (!consumer_is_on_leader(reader->broker, reader->stream, &pulls->consumer, &reader->on_leader, error))
        return false;
    if (!reader->on_leader)
        pulls_stop(pulls);
    return true;
}

static int64_t count_wanted(const struct reader_options *options)
{
    if (options->start_seq == READER_LAST)
        return 1;
    return options->end_seq > 0 ? options->end_seq - MAX_OF(options->start_seq, 1) + 1 : INT64_MAX;
}

static enum reader_result pull_next(struct reader *reader, int64_t idle_ms, struct stored_message *message,
                                    struct error *error)
{
    struct pulls *pulls = &reader->pulls;
    bool bounded = reader->options.end_seq > 0;
    for (int64_t began_ms = clock_now_ms();;) {
        /* A consumer's count drifts as messages are removed, so the end is left to a new one. */
        if (bounded && pulls->pending == 0 && pulls->delivered > 0)
            pulls_stop(pulls);
        if (!pulls->started)
            began_ms = clock_now_ms();
        if (!place_consumer(reader, error))
            return READER_FAILED;
        if (!pulls->started)
            continue;
        bool miscounted = pulls->pending > 0 && pulls->expired_in_vain >= VAIN_PULLS;
        if (miscounted && bounded)
            return READER_END;
        if (miscounted)
            pulls->pending = 0;
        bool at_end = bounded && pulls->pending == 0;
        if (at_end && pulls->open_count == 0 && pulls->none_left)
            return READER_END;
        bool asked = at_end ? pulls->open_count > 0 || pulls_ask_if_any(pulls, error)
                            : pulls_ask(pulls, count_wanted(&reader->options), error);
        bool expecting = bounded || pulls->pending > 0;
        if (!asked || !pulls_receive(pulls, expecting ? WAIT_MS : MIN_OF(idle_ms, WAIT_MS), message, error))
            return READER_FAILED;
        if (message->native != NULL && message->stream_seq >= reader->options.start_seq)
            return advance(reader, message);
        if (message->native != NULL)
            continue;
        int64_t waited_ms = clock_now_ms() - began_ms;
        if (!expecting && waited_ms >= idle_ms)
            return READER_IDLE;
        if (expecting && waited_ms > PULLS_SILENCE_MS) {
            error_set(error, ERROR_UNAVAILABLE, "the consumer delivers nothing");
            return READER_FAILED;
        }
    }
}

static void tell_of_fetching(struct reader *reader)
{
    struct terms terms;
    terms_load(reader->broker, reader->stream, &terms);
    if (terms.told)
        return;
    log_info("reading stream %s one message at a time, which is slow, because it gives us no consumer: %s",
             reader->stream, reader->refusal.text);
    terms.told = true;
    terms_store(reader->broker, reader->stream, &terms);
}

/* Leaves reader->fetched empty if the stream has nothing more. */
static bool fetch_one(struct reader *reader, struct error *error)
{
    struct reader_options *options = &reader->options;
    struct fetcher *fetcher = &reader->fetcher;
    if ((options->start_seq <= 0 || options->start_seq > fetcher->last_seq) && !fetcher_look(fetcher, error))
        return false;
    if (options->start_seq == 0 &&
        !fetcher_find_time(fetcher, options->start_time_us, &options->start_seq, error))
        return false;
    int64_t last_seq = fetcher->last_seq;
    if (options->end_seq == 0 && options->start_seq > last_seq)
        return true;
    /* For one sequence, the message after a hole is of no use. */
    const char *any = options->start_seq == options->end_seq ? NULL : ">";
    if (!fetcher_get(fetcher, options->start_seq, options->filter != NULL ? options->filter : any,
                     options->headers_only, &reader->fetched, error))
        return false;
    if (reader->fetched.native == NULL && options->end_seq == 0)
        options->start_seq = last_seq + 1;
    return true;
}

static enum reader_result fetch_next(struct reader *reader, int64_t idle_ms, struct stored_message *message,
                                     struct error *error)
{
    for (int64_t began_ms = clock_now_ms();; clock_sleep_ms(MIN_OF(idle_ms, WAIT_MS))) {
        if (!fetch_one(reader, error))
            return READER_FAILED;
        if (reader->fetched.native != NULL) {
            *message = reader->fetched;
            return advance(reader, message);
        }
        if (reader->options.end_seq > 0)
            return READER_END;
        reader->restarts = 0;
        if (clock_now_ms() - began_ms >= idle_ms)
            return READER_IDLE;
    }
}

/* Through a consumer; or if none can be had, by fetching. *final is set if trying again cannot help. */
static enum reader_result attempt(struct reader *reader, int64_t idle_ms, struct stored_message *message,
                                  bool *final, struct error *error)
{
    if (reader->options.fetch_only) {
        enum reader_result result = fetch_next(reader, idle_ms, message, error);
        *final = result == READER_FAILED && error->kind == ERROR_DENIED;
        return result;
    }
    bool fetching = reader->fetching_until_ms > 0 && clock_now_ms() < reader->fetching_until_ms;
    if (!fetching) {
        reader->fetching_until_ms = 0;
        enum reader_result result = pull_next(reader, idle_ms, message, error);
        if (result != READER_FAILED)
            return result;
        pulls_stop(&reader->pulls);
        if (!consumer_is_refused(error))
            return READER_FAILED;
        reader->refusal = *error;
        reader->placements = 0;
        reader->fetching_until_ms = clock_now_ms() + FETCHING_MS;
        reader->fetcher.last_seq = 0;
    }
    enum reader_result result = fetch_next(reader, idle_ms, message, error);
    if (result != READER_FAILED) {
        if (!fetching)
            tell_of_fetching(reader);
        return result;
    }
    reader->fetching_until_ms = 0;
    if (error->kind == ERROR_DENIED) {
        /* A limit, unlike a permission, may be reached only for the moment that another reader takes. */
        *final = reader->refusal.kind == ERROR_DENIED;
        const struct error fetch = *error;
        error_set(error, ERROR_DENIED, "%.300s, and %.300s", reader->refusal.text, fetch.text);
    }
    return READER_FAILED;
}

enum reader_result reader_next(struct reader *reader, int64_t idle_ms, struct stored_message *message,
                               struct error *error)
{
    if (reader->fetched.native != NULL)
        reader_free_fetched(&reader->fetched);
    if (reader->options.end_seq > 0 && reader->options.start_seq > reader->options.end_seq)
        return READER_END;
    for (;;) {
        bool final = false;
        enum reader_result result = attempt(reader, idle_ms, message, &final, error);
        if (result != READER_FAILED)
            return result;
        if (final || error->api_code == API_STREAM_NOT_FOUND ||
            natsConnection_IsClosed(reader->broker->connection) || ++reader->restarts > RESTARTS_MAX) {
            error_wrap(error, "cannot read stream %s", reader->stream);
            return READER_FAILED;
        }
        clock_sleep_ms(clock_backoff_ms(reader->restarts, 25, 1000));
    }
}
