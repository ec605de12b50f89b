#include "connection.h"

#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "terms.h"
#include "tray.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

/* Our own requests, because nats.c's would wait out their whole time after a denial. */
struct request {
    LIST_ENTRY(request) link;
    uint64_t number;
    const char *subject;
    natsMsg *answer;
    bool denied;
};

/* The reading thread of nats.c 3.4 looks a subscription up, and then uses it without holding a
 * reference. So one that has ended is kept until that thread has read the answer to a later request. */
struct retired {
    LIST_ENTRY(retired) link;
    natsSubscription *subscription;
    uint64_t last_request;
};

void broker_retire(struct broker *broker, natsSubscription *subscription)
{
    natsSubscription_Unsubscribe(subscription);
    struct retired *retired = memory_zeroed(1, sizeof *retired);
    retired->subscription = subscription;
    pthread_mutex_lock(&broker->lock);
    retired->last_request = broker->last_request;
    LIST_INSERT_HEAD(&broker->retired, retired, link);
    pthread_mutex_unlock(&broker->lock);
}

static void destroy_retired(struct broker *broker, uint64_t answered)
{
    for (struct retired *retired = LIST_FIRST(&broker->retired), *next; retired != NULL; retired = next) {
        next = LIST_NEXT(retired, link);
        if (retired->last_request < answered) {
            LIST_REMOVE(retired, link);
            natsSubscription_Destroy(retired->subscription);
            free(retired);
        }
    }
}

static void announce(struct broker *broker, bool *flag)
{
    pthread_mutex_lock(&broker->lock);
    *flag = true;
    pthread_cond_broadcast(&broker->changed);
    pthread_mutex_unlock(&broker->lock);
}

static void on_message(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                       void *argument)
{
    (void)connection;
    struct broker *broker = argument;
    const char *subject = natsMsg_GetSubject(message);
    const char *dot = strrchr(subject, '.');
    const char *token = dot != NULL ? dot + 1 : subject;
    const char *reply = natsMsg_GetReply(message);
    /* A delivery has the subject under which it was stored, which may look like anything of ours. */
    bool delivery = reply != NULL && text_starts_with(reply, "$JS.ACK.");
    int64_t number;
    if (delivery || text_starts_with(token, CONSUMER_PREFIX)) {
        message = tray_offer(broker, delivery ? reply : token, message) ? NULL : message;
    } else if (broker->listener.reply != NULL && text_parse_number(token, &number)) {
        broker->listener.reply(broker->listener.argument, (uint64_t)number, message);
    } else if (*token == 'r' && text_parse_number(token + 1, &number)) {
        struct request *request;
        pthread_mutex_lock(&broker->lock);
        LIST_FOREACH (request, &broker->requests, link) {
            if (request->number == (uint64_t)number && request->answer == NULL) {
                request->answer = message;
                message = NULL;
                pthread_cond_broadcast(&broker->changed);
            }
        }
        pthread_mutex_unlock(&broker->lock);
    }
    int waiting = 0;
    natsSubscription_GetPending(subscription, &waiting, NULL);
    if (waiting == 0 && broker->listener.caught_up != NULL)
        broker->listener.caught_up(broker->listener.argument);
    spent_add(&broker->received, message, SPENT_BYTES);
}

static void on_messages_ended(void *argument)
{
    struct broker *broker = argument;
    announce(broker, &broker->replies_ended);
}

static void on_error(natsConnection *connection, natsSubscription *subscription, natsStatus status,
                     void *argument)
{
    (void)connection, (void)subscription;
    static const char lead[] = "Publish to \"";
    struct broker *broker = argument;
    const char *text = status == NATS_NOT_PERMITTED ? nats_GetLastError(NULL) : NULL;
    const char *start = text != NULL ? strstr(text, lead) : NULL;
    if (start == NULL)
        return;
    start += strlen(lead);
    char subject[sizeof broker->last_denial];
    snprintf(subject, sizeof subject, "%.*s", (int)strcspn(start, "\""), start);

    bool requested = false;
    struct request *request;
    pthread_mutex_lock(&broker->lock);
    LIST_FOREACH (request, &broker->requests, link) {
        if (strcmp(request->subject, subject) == 0)
            requested = request->denied = true;
    }
    if (!requested)
        memcpy(broker->last_denial, subject, sizeof subject);
    pthread_cond_broadcast(&broker->changed);
    pthread_mutex_unlock(&broker->lock);
    if (!requested && broker->listener.denied != NULL)
        broker->listener.denied(broker->listener.argument, subject);
}

static void on_closed(natsConnection *connection, void *argument)
{
    struct broker *broker = argument;
    if (broker->listener.lost != NULL) {
        const char *text = NULL;
        natsStatus status = natsConnection_GetLastError(connection, &text);
        /* The text outlives the error that it belongs to: a denial never closes a connection. */
        bool current = text != NULL && *text != '\0' && strcasestr(text, "permissions") == NULL;
        broker->listener.lost(broker->listener.argument, current ? text : natsStatus_GetText(status));
    }
    announce(broker, &broker->closed);
}

static bool listen_for_replies(struct broker *broker, struct error *error)
{
    const char *prefix = broker->config->inbox_prefix != NULL ? broker->config->inbox_prefix : "_INBOX";
    char subject[INBOX_SIZE + 2];
    uint64_t chance;
    text_random(&chance, sizeof chance);
    snprintf(broker->inbox, sizeof broker->inbox, "%s.%016" PRIx64, prefix, chance);
    snprintf(subject, sizeof subject, "%s.*", broker->inbox);

    natsStatus status =
        natsConnection_Subscribe(&broker->replies, broker->connection, subject, on_message, broker);
    if (status == NATS_OK)
        status = natsSubscription_SetOnCompleteCB(broker->replies, on_messages_ended, broker);
    if (status != NATS_OK)
        announce(broker, &broker->replies_ended);
    else /* Nothing comes that was not asked for, so what is in flight and what is pulled bound it. */
        status = natsSubscription_SetPendingLimits(broker->replies, -1, -1);
    if (status == NATS_OK)
        status = natsConnection_FlushTimeout(broker->connection, REQUEST_MS);
    if (status != NATS_OK) {
        broker_fail(error, status);
        return error_wrap(error, "cannot connect to NATS at %s", broker->facts.address);
    }
    /* The limit of an account or a user comes in a second INFO, which precedes the answer to the flush. */
    broker->facts.max_payload = natsConnection_GetMaxPayload(broker->connection);
    const char *text;
    if (natsConnection_GetLastError(broker->connection, &text) == NATS_NOT_PERMITTED)
        return error_set(
            error, ERROR_DENIED,
            "NATS permissions deny subscribing to the inbox %s.>, so no acknowledgement could arrive. "
            "Allow it, or set --nats-inbox-prefix",
            prefix);
    return true;
}

struct broker *broker_open(const struct broker_config *config, bool gather,
                           const struct broker_listener *listener, struct error *error)
{
    struct broker *broker = memory_zeroed(1, sizeof *broker);
    broker->config = config;
    broker->listener = *listener;
    pthread_mutex_init(&broker->lock, NULL);
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&broker->changed, &steady);
    pthread_condattr_destroy(&steady);
    const struct dial_plan plan = {
        .config = config, .gather = gather, .on_error = on_error, .on_closed = on_closed, .argument = broker};
    broker->connection = dial(&plan, &broker->facts, error);
    if (broker->connection != NULL && listen_for_replies(broker, error))
        return broker;
    broker_close(broker);
    return NULL;
}

struct broker *broker_connect(const struct broker_config *config, struct error *error)
{
    return broker_open(config, false, &(struct broker_listener){0}, error);
}

void broker_close(struct broker *broker)
{
    if (broker == NULL)
        return;
    if (broker->connection != NULL) {
        natsConnection_Close(broker->connection);
        /* These two are the last calls that nats.c's threads make with our pointer. */
        pthread_mutex_lock(&broker->lock);
        while (!broker->closed || !broker->replies_ended)
            pthread_cond_wait(&broker->changed, &broker->lock);
        pthread_mutex_unlock(&broker->lock);
        destroy_retired(broker, UINT64_MAX);
        spent_destroy(&broker->received);
        spent_destroy(&broker->published);
        natsSubscription_Destroy(broker->replies);
        natsConnection_Destroy(broker->connection);
    }
    terms_free(broker);
    pthread_cond_destroy(&broker->changed);
    pthread_mutex_destroy(&broker->lock);
    free(broker);
}

const struct broker_facts *broker_facts(const struct broker *broker)
{
    return &broker->facts;
}

void broker_add_api_prefix(const struct broker *broker, struct buffer *subject)
{
    if (broker->config->api_prefix != NULL)
        buffer_printf(subject, "%s.", broker->config->api_prefix);
    else if (broker->config->domain != NULL)
        buffer_printf(subject, "$JS.%s.API.", broker->config->domain);
    else
        buffer_add_text(subject, "$JS.API.");
}

static bool fail_denied(const char *subject, struct error *error)
{
    return error_set(error, ERROR_DENIED, "NATS permissions deny publishing to %s", subject);
}

bool broker_was_denied(struct broker *broker, const char *subject, struct error *error)
{
    pthread_mutex_lock(&broker->lock);
    bool denied = strcmp(broker->last_denial, subject) == 0;
    pthread_mutex_unlock(&broker->lock);
    if (denied)
        fail_denied(subject, error);
    return denied;
}

struct timespec broker_deadline(int64_t wait_ms)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    int64_t nanoseconds = deadline.tv_nsec + wait_ms * 1000000;
    deadline.tv_sec += nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    return deadline;
}

static natsStatus exchange(struct broker *broker, struct request *request, const char *header,
                           const char *value, const char *body, int64_t wait_ms)
{
    char reply[INBOX_SIZE + 24];
    pthread_mutex_lock(&broker->lock);
    request->number = ++broker->last_request;
    LIST_INSERT_HEAD(&broker->requests, request, link);
    pthread_mutex_unlock(&broker->lock);
    snprintf(reply, sizeof reply, "%s.r%" PRIu64, broker->inbox, request->number);
    natsMsg *message = NULL;
    natsStatus status = natsMsg_Create(&message, request->subject, reply, body, (int)strlen(body));
    if (status == NATS_OK && header != NULL)
        status = natsMsgHeader_Set(message, header, value);
    if (status == NATS_OK)
        status = natsConnection_PublishMsg(broker->connection, message);
    natsMsg_Destroy(message);

    const struct timespec deadline = broker_deadline(wait_ms);
    pthread_mutex_lock(&broker->lock);
    while (status == NATS_OK && request->answer == NULL && !request->denied) {
        if (broker->closed)
            status = NATS_CONNECTION_CLOSED;
        else if (pthread_cond_timedwait(&broker->changed, &broker->lock, &deadline) != 0)
            status = NATS_TIMEOUT;
    }
    LIST_REMOVE(request, link);
    if (request->answer != NULL)
        destroy_retired(broker, request->number);
    pthread_mutex_unlock(&broker->lock);
    return status;
}

natsMsg *broker_exchange(struct broker *broker, const char *subject, const char *header, const char *value,
                         const char *body, int64_t wait_ms, struct error *error)
{
    struct request request = {.subject = subject};
    natsStatus status = exchange(broker, &request, header, value, body, wait_ms);
    if (request.answer == NULL && request.denied)
        fail_denied(subject, error);
    else if (request.answer == NULL)
        error_set(error, ERROR_UNAVAILABLE, "no answer to %s: %s", subject, natsStatus_GetText(status));
    return request.answer;
}

static cJSON *read_answer(natsMsg *answer, const char *subject, struct error *error)
{
    if (natsMsg_IsNoResponders(answer)) {
        error_set(error, ERROR_UNAVAILABLE,
                  "nothing answers %s: JetStream is starting, or is not enabled for this account or domain "
                  "(see --nats-domain and --nats-api-prefix)",
                  subject);
        error->api_code = API_NO_RESPONDER;
        return NULL;
    }
    cJSON *json = cJSON_ParseWithLength(natsMsg_GetData(answer), (size_t)natsMsg_GetDataLength(answer));
    const cJSON *failure = json_member(json, "error");
    if (cJSON_IsObject(json) && failure == NULL)
        return json;
    const char *description = json_text(failure, "description");
    error_set(error, ERROR_FAILED, "%s",
              description != NULL ? description : "JetStream's answer cannot be read");
    int code = (int)json_int(failure, "err_code");
    if (code == API_NOT_ENABLED_FOR_ACCOUNT)
        error_wrap(error,
                   "enable JetStream for this account, or set --nats-api-prefix if it imports another's");
    error->api_code = code;
    cJSON_Delete(json);
    return NULL;
}

static __attribute__((format(printf, 5, 0))) cJSON *ask_api(struct broker *broker, int64_t wait_ms,
                                                            cJSON *body, struct error *error,
                                                            const char *subject_format, va_list values)
{
    char tail[1024];
    vsnprintf(tail, sizeof tail, subject_format, values);
    struct buffer subject = {0};
    broker_add_api_prefix(broker, &subject);
    buffer_add_text(&subject, tail);
    char *text = body != NULL ? cJSON_PrintUnformatted(body) : NULL;
    cJSON_Delete(body);

    natsMsg *answer =
        broker_exchange(broker, subject.data, NULL, NULL, text != NULL ? text : "", wait_ms, error);
    cJSON *json = answer != NULL ? read_answer(answer, subject.data, error) : NULL;
    natsMsg_Destroy(answer);
    cJSON_free(text);
    buffer_free(&subject);
    return json;
}

cJSON *broker_request(struct broker *broker, cJSON *body, struct error *error, const char *subject_format,
                      ...)
{
    va_list values;
    va_start(values, subject_format);
    cJSON *json = ask_api(broker, REQUEST_MS, body, error, subject_format, values);
    va_end(values);
    return json;
}

cJSON *broker_request_within(struct broker *broker, int64_t wait_ms, cJSON *body, struct error *error,
                             const char *subject_format, ...)
{
    va_list values;
    va_start(values, subject_format);
    cJSON *json = ask_api(broker, wait_ms, body, error, subject_format, values);
    va_end(values);
    return json;
}
