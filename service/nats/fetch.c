#include "fetch.h"

#include "connection.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxd/nats/greeting.h"
#include "outboxd/nats/sender.h"
#include "outboxd/nats/stream.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>

enum {
    /* A megabyte in base64 takes this long at 1 Mbit/s. */
    FETCH_MS = 12000,
    /* An answer's JSON around the message, with a long subject. */
    WRAPPING_BYTES = 4608,
    SILENCES_MAX = 3,
    GIVEN_UP_MS = 600000,
};

/* A body that is too much for the link costs the connection, so the process counts, not the connection. */
static struct {
    pthread_mutex_t lock;
    uint64_t message;
    int silences;
    int64_t last_ms;
} unanswered = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_given_up(uint64_t message)
{
    pthread_mutex_lock(&unanswered.lock);
    bool given_up = unanswered.message == message && unanswered.silences >= SILENCES_MAX &&
                    clock_now_ms() - unanswered.last_ms < GIVEN_UP_MS;
    pthread_mutex_unlock(&unanswered.lock);
    return given_up;
}

static void note_outcome(uint64_t message, bool silent)
{
    pthread_mutex_lock(&unanswered.lock);
    if (silent) {
        unanswered.silences = unanswered.message == message ? unanswered.silences + 1 : 1;
        unanswered.message = message;
        unanswered.last_ms = clock_now_ms();
    } else if (unanswered.message == message) {
        unanswered.silences = 0;
    }
    pthread_mutex_unlock(&unanswered.lock);
}

/* Whether our server holds the stream, or is in the cluster that does. */
static bool is_near(struct broker *broker, const struct stream_info *info)
{
    const cJSON *cluster = json_member(info->json, "cluster");
    const char *name = json_text(cluster, "name");
    const char *leader = json_text(cluster, "leader");
    struct greeting greeting;
    struct error ignored;
    /* A hub and its leaf nodes often have the same names, but then not the same domain. */
    const char *domain = broker->config->domain;
    if (!greeting_read(broker, &greeting, &ignored) || !greeting.has_jetstream ||
        (domain != NULL && strcmp(domain, greeting.domain) != 0))
        return false;
    /* A lone server of 2.9 names nothing. */
    if (cluster == NULL)
        return greeting.cluster[0] == '\0';
    return (leader != NULL && strcmp(leader, greeting.server) == 0) ||
           (name != NULL && *name != '\0' && strcmp(name, greeting.cluster) == 0);
}

bool fetcher_look(struct fetcher *fetcher, struct error *error)
{
    struct stream_info info;
    if (!stream_describe(fetcher->broker, fetcher->stream, &info, error))
        return false;
    fetcher->first_seq = info.first_seq;
    fetcher->last_seq = info.last_seq;
    fetcher->far = !is_near(fetcher->broker, &info);
    int64_t largest = json_int(json_member(info.json, "state"), "bytes");
    int64_t max_size = json_int(json_member(info.json, "config"), "max_msg_size");
    if (max_size > 0)
        largest = MIN_OF(largest, max_size);
    stream_info_free(&info);
    /* A leaf node that is sent more than max_payload drops its link, for all of its clients. */
    int64_t room = (broker_facts(fetcher->broker)->max_payload - WRAPPING_BYTES) / 4 * 3;
    return !fetcher->far || largest <= room ||
           error_set(error, ERROR_DENIED,
                     "fetching a message could drop a leaf node's link, as the stream has no max_msg_size of "
                     "%" PRId64 " or less",
                     MAX_OF(room, 0));
}

static void add_decoded(struct buffer *out, const char *base64)
{
    size_t length = base64 != NULL ? strlen(base64) : 0;
    char *start = buffer_reserve(out, length);
    int decoded =
        length > 0 ? EVP_DecodeBlock((unsigned char *)start, (const unsigned char *)base64, (int)length) : 0;
    /* OpenSSL counts the padding as bytes. */
    for (size_t pad = 1; pad <= 2 && decoded > 0 && base64[length - pad] == '='; pad++)
        decoded--;
    buffer_commit(out, decoded > 0 ? (size_t)decoded : 0);
}

/* The first line is the version. Lines that nats.c does not take are left out. */
static void add_headers(natsMsg *native, char *block)
{
    char *rest = NULL;
    strtok_r(block, "\r\n", &rest);
    for (char *line; (line = strtok_r(NULL, "\r\n", &rest)) != NULL;) {
        char *colon = strchr(line, ':');
        if (colon == NULL)
            continue;
        *colon = '\0';
        natsMsgHeader_Add(native, line, colon + 1 + strspn(colon + 1, " \t"));
    }
}

bool reader_parse_fetched(const cJSON *answer, bool headers_only, struct stored_message *message)
{
    const cJSON *stored = json_member(answer, "message");
    const char *subject = json_text(stored, "subject");
    const char *time = json_text(stored, "time");
    *message = (struct stored_message){.stream_seq = json_int(stored, "seq")};
    if (subject == NULL || time == NULL || message->stream_seq <= 0 || message->stream_seq == INT64_MAX ||
        !clock_parse_time(time, &message->stored_us))
        return false;
    struct buffer headers = {0}, body = {0};
    add_decoded(&headers, json_text(stored, "hdrs"));
    add_decoded(&body, json_text(stored, "data"));
    natsMsg *native = NULL;
    if (natsMsg_Create(&native, subject, NULL, body.data, headers_only ? 0 : (int)body.length) == NATS_OK) {
        add_headers(native, headers.data);
        char size[24];
        snprintf(size, sizeof size, "%zu", body.length);
        if (headers_only)
            natsMsgHeader_Set(native, "Nats-Msg-Size", size);
        broker_show_message(native, message);
    }
    buffer_free(&headers);
    buffer_free(&body);
    return native != NULL;
}

void reader_free_fetched(struct stored_message *message)
{
    natsMsg_Destroy(message->native);
    message->native = NULL;
}

bool fetcher_get(struct fetcher *fetcher, int64_t seq, const char *filter, bool headers_only,
                 struct stored_message *message, struct error *error)
{
    *message = (struct stored_message){0};
    uint64_t key = reply_hash(fetcher->stream, strlen(fetcher->stream)) + (uint64_t)seq;
    if (is_given_up(key))
        return error_set(error, ERROR_DENIED,
                         "the message at sequence %" PRId64 " never arrives when it is fetched", seq);
    if (fetcher->far && !fetcher_look(fetcher, error))
        return false;
    cJSON *body = cJSON_CreateObject();
    if (seq != READER_LAST)
        json_add_int(body, "seq", seq);
    if (filter != NULL)
        json_add_text(body, seq == READER_LAST ? "last_by_subj" : "next_by_subj", filter);
    cJSON *answer =
        broker_request_within(fetcher->broker, FETCH_MS, body, error, "STREAM.MSG.GET.%s", fetcher->stream);
    note_outcome(key, answer == NULL && error->kind == ERROR_UNAVAILABLE && error->api_code == 0);
    if (answer == NULL) {
        /* The stream has just been described, so it is this call that does not reach JetStream. */
        if (error->api_code == API_NO_RESPONDER)
            error->kind = ERROR_DENIED;
        return error->api_code == API_NO_MESSAGE;
    }
    bool understood = reader_parse_fetched(answer, headers_only, message);
    cJSON_Delete(answer);
    message->pending = MAX_OF(0, fetcher->last_seq - message->stream_seq);
    return understood || error_set(error, ERROR_FAILED, "JetStream's answer holds no message");
}

bool fetcher_find_time(struct fetcher *fetcher, int64_t time_us, int64_t *seq, struct error *error)
{
    int64_t low = MAX_OF(fetcher->first_seq, 1);
    int64_t high = fetcher->last_seq + 1;
    /* Most often the first message is late enough. */
    for (int64_t middle = low; low < high && time_us > 0; middle = low + (high - low) / 2) {
        struct stored_message next;
        if (!fetcher_get(fetcher, middle, ">", true, &next, error))
            return false;
        if (next.native != NULL && next.stored_us < time_us)
            low = MAX_OF(middle, next.stream_seq) + 1;
        else
            high = middle;
        reader_free_fetched(&next);
    }
    *seq = low;
    return true;
}
