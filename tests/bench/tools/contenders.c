/* What outboxd is measured against. Each prints the seconds that its publishing took. */
#include "tools.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    IN_FLIGHT = 2000,
    PLAIN_BATCH = 1000,
};

natsMsg *make_message(const struct event *event, const char *reply, bool packed)
{
    const char *const headers[][2] = {
        {"Nats-Msg-Id", event->id},
        {"ce-specversion", "1.0"},
        {"ce-id", event->id},
        {"ce-source", "/outbox/bench_00000000/0123456789ab"},
        {"ce-type", "changed"},
        {"ce-time", event->time},
        {"ce-datacontenttype", "application/json"},
        {"ce-aggregatetype", "order"},
        {"ce-subject", event->aggregate_id},
        {"ce-aggregateseq", event->seq},
        {"ce-txid", "0123456789abcdef"},
        {"ce-txsize", "1"},
    };
    natsMsg *message = NULL;
    char block[1024];
    char *end = block;
    need_nats(natsMsg_Create(&message, "outbox.order.changed", reply, event->payload, event->payload_length));
    for (size_t i = 0; i < sizeof headers / sizeof headers[0]; i++) {
        if (packed)
            end = stpcpy(stpcpy(stpcpy(stpcpy(end, headers[i][0]), ": "), headers[i][1]), "\r\n");
        else
            need_nats(natsMsgHeader_Set(message, headers[i][0], headers[i][1]));
    }
    stpcpy(end, "ce-epoch");
    need_nats(natsMsgHeader_Set(message, block, "1"));
    return message;
}

/* Publishing with replies to an inbox of our own, which is faster than js_PublishMsgAsync. */
struct window {
    natsConnection *connection;
    natsInbox *inbox;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    long open, wake_at;
};

static void on_acknowledged(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                            void *argument)
{
    (void)connection, (void)subscription;
    struct window *window = argument;
    need(natsMsg_GetDataLength(message) > 0 && strstr(natsMsg_GetData(message), "error") == NULL,
         "a publish failed");
    natsMsg_Destroy(message);
    pthread_mutex_lock(&window->lock);
    if (--window->open == window->wake_at)
        pthread_cond_signal(&window->changed);
    pthread_mutex_unlock(&window->lock);
}

static void open_window(struct window *window, const char *url)
{
    natsSubscription *subscription = NULL;
    *window = (struct window){.connection = connect_nats(url), .wake_at = -1};
    pthread_mutex_init(&window->lock, NULL);
    pthread_cond_init(&window->changed, NULL);
    need_nats(natsInbox_Create(&window->inbox));
    need_nats(
        natsConnection_Subscribe(&subscription, window->connection, window->inbox, on_acknowledged, window));
}

/* If more than `most` are open, waits until only `until` are. */
static void await(struct window *window, long most, long until)
{
    pthread_mutex_lock(&window->lock);
    window->wake_at = window->open > most ? until : -1;
    while (window->wake_at >= 0 && window->open > until)
        pthread_cond_wait(&window->changed, &window->lock);
    window->wake_at = -1;
    pthread_mutex_unlock(&window->lock);
}

static void publish(struct window *window, const struct event *event, bool packed)
{
    natsMsg *message = make_message(event, window->inbox, packed);
    pthread_mutex_lock(&window->lock);
    window->open++;
    pthread_mutex_unlock(&window->lock);
    need_nats(natsConnection_PublishMsg(window->connection, message));
    natsMsg_Destroy(message);
}

struct invention {
    struct event event;
    char id[40], aggregate_id[24], seq[24];
};

static void invent(struct invention *made, long index, long aggregates, const char *payload, int length)
{
    snprintf(made->id, sizeof made->id, "%08lx-0000-4000-8000-%012lx",
             (unsigned long)index * 2654435761 & 0xffffffff, (unsigned long)index & 0xffffffffffff);
    snprintf(made->aggregate_id, sizeof made->aggregate_id, "%ld", index % aggregates);
    snprintf(made->seq, sizeof made->seq, "%ld", index / aggregates + 1);
    made->event = (struct event){
        made->id, made->aggregate_id, made->seq, "2026-01-01T00:00:00.000000Z", payload, length};
}

static char *make_payload(int length)
{
    char *payload = malloc((size_t)length);
    need(payload != NULL, "out of memory");
    return memset(payload, 'x', (size_t)length);
}

static int report(int64_t began_us)
{
    printf("%.6f\n", (double)(wall_us() - began_us) / 1e6);
    return 0;
}

int run_ceiling(char **arguments)
{
    static struct window window;
    int length = (int)to_number(arguments[3]);
    long aggregates = to_number(arguments[2]);
    char *payload = make_payload(length);
    open_window(&window, arguments[0]);
    int64_t began_us = wall_us();
    for (long index = 0, count = to_number(arguments[1]); index < count; index++) {
        struct invention made;
        invent(&made, index, aggregates, payload, length);
        /* Waking for each acknowledgement would slow it down. */
        await(&window, IN_FLIGHT - 1, IN_FLIGHT * 3 / 4);
        publish(&window, &made.event, true);
    }
    await(&window, 0, 0);
    free(payload);
    return report(began_us);
}

int run_serial(char **arguments)
{
    jsCtx *jetstream = NULL;
    int length = (int)to_number(arguments[2]);
    char *payload = make_payload(length);
    need_nats(natsConnection_JetStream(&jetstream, connect_nats(arguments[0]), NULL));
    int64_t began_us = wall_us();
    for (long index = 0, count = to_number(arguments[1]); index < count; index++) {
        struct invention made;
        invent(&made, index, 1, payload, length);
        natsMsg *message = make_message(&made.event, NULL, true);
        need_nats(js_PublishMsg(NULL, jetstream, message, NULL, NULL));
        natsMsg_Destroy(message);
    }
    free(payload);
    return report(began_us);
}

/* The textbook relay, with prepared statements and the right index. It keeps no order. */
int run_plain(char **arguments)
{
    static struct window window;
    static char ids[PLAIN_BATCH * 21 + 3];
    PGconn *database = connect_database(arguments[1]);
    open_window(&window, arguments[0]);
    PQclear(need_result(database,
                        PQprepare(database, "claim",
                                  "SELECT id, event_id, aggregate_id, aggregate_seq, created_at, payload "
                                  "FROM plain_outbox WHERE sent_at IS NULL ORDER BY created_at "
                                  "LIMIT 1000 FOR UPDATE SKIP LOCKED",
                                  0, NULL)));
    PQclear(need_result(
        database,
        PQprepare(database, "mark", "UPDATE plain_outbox SET sent_at = now() WHERE id = ANY ($1)", 0, NULL)));
    int64_t began_us = wall_us();
    for (int count = 1; count > 0;) {
        PQclear(need_result(database, PQexec(database, "BEGIN")));
        PGresult *rows = need_result(database, PQexecPrepared(database, "claim", 0, NULL, NULL, NULL, 0));
        char *end = stpcpy(ids, "{");
        count = PQntuples(rows);
        for (int row = 0; row < count; row++) {
            const struct event event = {PQgetvalue(rows, row, 1), PQgetvalue(rows, row, 2),
                                        PQgetvalue(rows, row, 3), PQgetvalue(rows, row, 4),
                                        PQgetvalue(rows, row, 5), PQgetlength(rows, row, 5)};
            publish(&window, &event, false);
            end = stpcpy(stpcpy(end, row > 0 ? "," : ""), PQgetvalue(rows, row, 0));
        }
        stpcpy(end, "}");
        PQclear(rows);
        need_nats(natsConnection_Flush(window.connection));
        await(&window, 0, 0);
        PQclear(
            need_result(database, PQexecPrepared(database, "mark", 1, (const char *[]){ids}, NULL, NULL, 0)));
        PQclear(need_result(database, PQexec(database, "COMMIT")));
    }
    PQfinish(database);
    return report(began_us);
}
