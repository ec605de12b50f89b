/* The process and its outboxes. Only the loop touches them.
 *
 * Every callback ends with outbox_step, which calls each *_step function of that outbox, or with
 * publisher_step, which does so for all. Those start what is due, and return when they must be called again.
 * All other calls go down this list:
 *
 *     publisher.c, shutdown.c, fleet.c, lifetime.c, queries.c, lease.c, session.c, nats_connect.c,
 * nats_send.c, notes.c, background.c, home.c, streams.c, idle.c, budget.c, outbox.c */
#pragma once

#include "fleet.h"
#include "home_check.h"
#include "lease.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/nats/sender.h"
#include "outboxd/publisher/publisher.h"
#include "outboxd/relay/readiness.h"
#include "shutdown.h"
#include "streams.h"

#include <event2/event.h>

/* The `message` of a relay item. */
struct delivery {
    struct outgoing *outgoing; /* NULL once stored */
    struct message_identity identity;
    int64_t event;
    size_t unfetched; /* the size of a payload that was too large to fetch */
};

/* A connection to NATS. After it is lost, it is kept for as long as tasks still use it. */
struct connection {
    struct publisher *publisher;
    struct sender *sender;
    struct site site;
    int users;
    struct error error;
    /* By the outbox's number. The loop touches one only while that outbox runs no home check. */
    struct home_channel {
        struct channel *channel;
        char *source; /* set also if the channel was denied */
    } homes[];
};

struct job_source {
    const struct job_kind *kind;
    void *shared;
    size_t size;
};

#define JOBS_MAX 4

/* Of one outbox or of all, in the relay's shares. */
struct budget {
    int used;
    int reserved; /* for fetches under way */
    int users;
};

struct publisher {
    struct publisher_config config;
    struct broker_config nats; /* a copy, for a connecting task that is left behind at the end */
    char name[300];
    bool many; /* it serves patterns, however few outboxes match now */
    struct process_stats stats;
    int64_t sent;
    struct event_base *base;
    struct event *wake;
    int64_t wake_us;
    bool stepping;
    struct task_pool *pool;
    int busy_tasks; /* checks and background jobs, which shutdown must wait for */
    struct shutdown shutdown;
    struct job_source jobs[JOBS_MAX];
    size_t job_count;
    struct budget budget;

    struct connection *connection; /* NULL while down */
    struct event *redial;
    int dial_failures;
    int64_t nats_since_ms; /* of being up, or down; 0 before the first attempt has ended */
    bool must_move;        /* to another node, in the next step */
    /* When a check or send of any outbox last succeeded, and when one last wanted to move. */
    int64_t nats_worked_ms, nats_doubted_ms;

    TAILQ_HEAD(, database) databases;
    struct event *tick;
    TAILQ_HEAD(, outbox) outboxes; /* without the retired ones */
    size_t outbox_count;
    struct outbox *numbered[OUTBOXES_MAX];
    size_t numbered_count, next_number;
};

/* Whether this database may publish, as the heartbeat says. */
struct home {
    enum {
        HOME_UNKNOWN, /* until the next heartbeat */
        HOME_UNCHECKED,
        HOME_HERE,
        HOME_IN_DOUBT,
    } state;
    bool was_in_doubt; /* at the last heartbeat */
    struct home_check *running;
    int64_t ask_ms, poll_ms, failing_since_ms;
};

struct background_job {
    struct outbox *outbox;
    const struct job_kind *kind;
    struct job_run run;
    struct connection *connection;
    bool running, succeeded, again;
    int64_t ended_ms, pause_ms, idle_pause_ms;
};

/* In all but the first, the relay is paused. */
enum topology_state {
    TOPOLOGY_CURRENT,
    TOPOLOGY_WANTED,
    TOPOLOGY_LOADING,
    TOPOLOGY_LOADING_OUTDATED, /* it has changed again, so the answer is ignored */
};

struct outbox {
    TAILQ_ENTRY(outbox) next, in_database;
    struct publisher *publisher;
    struct database *database;
    char *schema; /* NULL for a lone outbox */
    size_t number;
    struct stats stats; /* nothing is decided by its figures */
    bool retired;
    int busy_tasks;
    struct event *wake;
    int64_t wake_us;

    struct async_db *async;
    bool database_up; /* connected, and a topology has been loaded */
    uint64_t session; /* rises whenever all that came from the database is forgotten */
    struct topology *topology;
    enum topology_state topology_state;

    struct readiness readiness;
    enum readiness_state told_state;

    struct relay *relay;
    enum relay_query_kind query_kind;
    bool query_is_idle_wait;
    uint64_t query_session;
    int64_t query_max_payload;
    struct buffer scratch;
    struct idle idle;
    bool has_shed; /* its memory, since it was last busy */
    int share;
    struct budget budget;

    struct lease lease;
    struct home home;
    struct drain drain;
    STAILQ_HEAD(, outbox_stream) stream_list;
    struct outbox_stream *streams[TOPOLOGY_STREAMS_MAX]; /* the same, by id */
    struct background_job background[JOBS_MAX];
    size_t background_count;
};

/* publisher.c */
void publisher_step(struct publisher *publisher);
/* Has a publisher_step follow soon. */
void publisher_wake(struct publisher *publisher);
void outbox_step(struct outbox *outbox);

/* budget.c */
void budget_step(struct outbox *outbox);
void budget_reserve_fetch(struct outbox *outbox);
void budget_leave(struct outbox *outbox);

/* queries.c */
void queries_start(struct outbox *outbox, const struct relay_query *job);
void delivery_free(void *delivery);

/* session.c */
void session_open(struct outbox *outbox);
void session_step(struct outbox *outbox);
/* Forgets all that came from the database, and starts again on the same connection. */
void session_restart(struct outbox *outbox);
/* A statement that the relay or the lease depends on has failed. */
void session_fail(struct outbox *outbox, const struct error *error);
/* Takes the boot and revision of a result. False if the result must not be used. */
bool session_check(struct outbox *outbox, int64_t boot, int64_t revision);

/* nats_connect.c */
void nats_open(struct publisher *publisher);
void nats_step(struct publisher *publisher);
void nats_close(struct publisher *publisher);

/* nats_send.c. The last two are the sender's hooks. */
void send_step(struct outbox *outbox, int64_t now_us);
void send_take_replies(void *publisher, const struct reply *replies, size_t count);
void send_take_denial(void *publisher, const char *subject);

/* notes.c: this publisher's notes for a heartbeat, which need cJSON_free, and the others' from its result. */
char *notes_write(const struct outbox *outbox);
void notes_read(struct outbox *outbox, const cJSON *peers);

/* background.c */
int64_t background_step(struct outbox *outbox, int64_t now_ms);
void background_run_now(struct outbox *outbox);

/* home.c */
/* Takes the member `home` of a heartbeat's result. */
void home_take_status(struct outbox *outbox, const cJSON *status);
void home_step(struct outbox *outbox, int64_t now_ms);
/* Forgets what the database said, and asks a running check to end soon. */
void home_cancel(struct outbox *outbox);
bool home_has_news(const struct outbox *outbox);
/* Closes its channel, while no check runs. */
void home_leave(struct outbox *outbox);

/* outbox.c */
/* The next step carries these two out. */
void outbox_request_heartbeat(struct outbox *outbox);
void outbox_request_topology(struct outbox *outbox);
/* Whether shutdown has gone past a drain, so that no new work may start. */
bool outbox_is_stopping(const struct outbox *outbox);
/* Whether it serves the first lane, and so does what only one publisher should. */
bool outbox_is_leader(const struct outbox *outbox);
/* Counts the start or end of a check or background job. */
void outbox_count_task(struct outbox *outbox, int change);
/* Ends its part in a drain that cannot succeed. False if there is none. */
bool outbox_give_up_drain(struct outbox *outbox, const struct error *error);
/* Why it cannot get events stored even with both servers up, or NULL. */
const char *outbox_problem(const struct outbox *outbox);
/* Gives an outcome to the rules of readiness. After any other change to those, call the second. */
void outbox_take_outcome(struct outbox *outbox, int stream, enum outcome outcome, int64_t began_ms);
void outbox_review_readiness(struct outbox *outbox);
size_t connection_home_count(const struct publisher *publisher);
/* NULL while down. The last connection_put closes it. */
struct connection *connection_take(struct publisher *publisher);
void connection_put(struct connection *connection);
/* On a task, while no check uses the channel. */
void home_channel_close(struct home_channel *home);
