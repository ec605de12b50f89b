/* The publisher's state, shared by the files of this folder. Only the loop touches it. */
#pragma once

#include "home_check.h"
#include "outboxd/clock.h"
#include "outboxd/log.h"
#include "outboxd/memory.h"
#include "outboxd/publisher.h"
#include "outboxd/readiness.h"
#include "outboxd/sender.h"
#include "outboxd/tenure.h"
#include "stream_check.h"

#include <event2/event.h>

/* The `message` of a relay item. */
struct delivery {
    struct outgoing *outgoing; /* NULL once stored */
    struct message_identity identity;
    int64_t event, row_id;
    size_t unfetched; /* the size of a payload that was too large to fetch */
};

/* A connection to NATS. It outlives its loss for as long as tasks still use it. */
struct connection {
    struct publisher *publisher;
    struct sender *sender;
    struct site site;
    int users;
    /* The home check's, and touched by the loop only while none runs. */
    struct channel *channel;
    char *channel_source; /* set also if the channel was denied */
    struct error error;
};

/* What the publisher knows of a stream. */
struct watch {
    struct publisher *publisher;
    int id;
    int era;
    char name[256];
    uint64_t name_hash;
    enum stream_state state;
    bool in_use;

    struct stream_info info;            /* from the last check; without json if it may not be looked at */
    struct store_message last_acked;    /* the highest acknowledged */
    struct store_message last_verified; /* the witness of the last check, which was still there */
    struct store_message top; /* the highest receipt at the last look, while it is above the witness */
    struct buffer unrecorded; /* messages whose marks may have been lost */

    struct stream_check *running;
    struct inquiry inquiry;
    int64_t check_after_ms, routine_ms;
    int64_t top_after_ms;        /* when a routine check next asks for the highest receipt */
    int64_t unanswered_since_us; /* of the first send since the last reply, or 0 */
    int64_t reread_after_ms;     /* when a read-back that was excused may be tried again */
    int failures, deferrals;
    bool judged;        /* a check has ruled on this connection */
    bool unproven_loss; /* the last check missed acknowledged messages, and could not declare that */
    bool recognised;    /* a full check has passed on this connection, and none has failed since */
    uint64_t proof_mark;
    bool warned_weaker;
    bool read_back; /* the last full check and every read-back since have read to the stream's end */
    bool reporting, reported, reported_compacted;
    char reported_error[sizeof(struct error){0}.text];
};

/* This process among the publishers. */
struct lease {
    char id[UUID_TEXT_SIZE];
    char name[300];
    int64_t boot; /* 0 until the first heartbeat of a session */
    struct tenure tenure;
    bool beating, again, leaving;
    uint64_t session;
    struct event *timer;
};

enum home_state {
    HOME_UNKNOWN, /* until the next heartbeat */
    HOME_UNCHECKED,
    HOME_HERE,
    HOME_IN_DOUBT,
};

/* Whether this database may publish, as outbox._home_standing says. */
struct home {
    enum home_state state;
    struct home_check *running;
    int64_t ask_ms, look_ms, failing_since_ms;
};

struct chore_slot {
    struct publisher *publisher;
    const struct chore *chore;
    struct chore_run run;
    struct connection *connection;
    bool running, succeeded, again;
    int64_t due_ms;
};

enum phase {
    PHASE_RUNNING,
    PHASE_DRAINING,
    PHASE_SETTLING, /* waiting for the last replies and marks */
    PHASE_LEAVING,  /* handing the lanes back */
    PHASE_CLOSING,  /* waiting for tasks */
};

struct ending {
    enum phase phase;
    int64_t deadline_ms;
    bool signalled;
    int64_t upto; /* the drain's position, or -1 */
    int64_t ask_ms;
    bool asking, outdated, was_empty;
    uint64_t session;
    struct error outcome;
    struct event *signals[2];
};

struct publisher {
    struct publisher_config config;
    struct db_config database;
    struct broker_config nats;
    struct event_base *base;
    struct task_pool *pool;
    struct event *wake;
    int64_t wake_us;
    bool stepping;
    struct stats stats;
    int busy_tasks; /* checks and chores */

    struct link *link;
    uint64_t session; /* rises whenever all that came from the database is forgotten */
    struct topology *topology;
    bool loading, load_again; /* a newer topology is on its way, and the relay is paused */

    struct connection *connection; /* NULL while down */
    struct event *redial;
    int dial_failures;
    int64_t nats_since_ms; /* of being up, or down; 0 before the first attempt has ended */

    struct readiness readiness;
    enum readiness_state told_state;
    bool must_move; /* to another node */

    struct relay *relay;
    enum relay_job_kind job_kind;
    uint64_t job_session;
    int64_t job_max_payload;
    struct buffer scratch;
    struct lease lease;
    struct home home;
    struct watch *watches[TOPOLOGY_STREAMS_MAX];
    int watch_top;
    struct chore_slot chores[8];
    size_t chore_count;
    struct ending ending;
};

/* publisher.c: does all that can be done now. Every callback ends with it. */
void publisher_step(struct publisher *publisher);

/* session.c */
void session_open(struct publisher *publisher);
/* Forgets all that came from the database, and starts again on the same connection. */
void session_restart(struct publisher *publisher);
/* A statement that the relay or the lease depends on has failed. */
void session_fail(struct publisher *publisher, const struct error *error);
/* Looks at the boot and revision in a result. False if the result must not be used. */
bool session_check(struct publisher *publisher, const cJSON *result);
void session_load_topology(struct publisher *publisher);

/* lease.c */
void lease_open(struct publisher *publisher);
void lease_beat(struct publisher *publisher);
void lease_forget(struct publisher *publisher);
/* Whether it serves the first lane, and so does what only one publisher should. */
bool lease_is_first(const struct publisher *publisher);
/* Winds down all but `keep` lanes. */
void lease_shrink(struct publisher *publisher, int keep);
void lease_step(struct publisher *publisher);
/* Adds two arrays: the lanes that are held and read back, and their tokens. */
void lease_add_lanes(const struct publisher *publisher, struct params *params);
struct lease_lanes {
    int lanes[TOPOLOGY_LANES_MAX];
    int64_t tokens[TOPOLOGY_LANES_MAX];
    size_t count;
};
void lease_list_lanes(const struct publisher *publisher, struct lease_lanes *list);

/* home.c */
/* Takes the member `home` of a heartbeat's answer. */
void home_take_status(struct publisher *publisher, const cJSON *status);
void home_step(struct publisher *publisher, int64_t now_ms);
/* Forgets what the database said, and asks a running check to end soon. */
void home_cancel(struct publisher *publisher);
/* On a task, when no check uses the connection. */
void home_close_channel(struct connection *connection);

/* notes.c: adds this publisher's notes to a heartbeat, and takes the others' from its result. */
void notes_add(const struct publisher *publisher, struct params *params);
void notes_hear(struct publisher *publisher, const cJSON *peers);

/* standing.c */
void standing_take(struct publisher *publisher, int stream, enum outcome outcome, int64_t began_ms);
/* Call after any other change to the readiness. */
void standing_review(struct publisher *publisher);

/* jobs.c */
void jobs_start(struct publisher *publisher, const struct relay_job *job);
void delivery_free(void *delivery);

/* sends.c */
void sends_open(struct publisher *publisher);
void sends_step(struct publisher *publisher, int64_t now_us);
void sends_close(struct publisher *publisher);
/* NULL while down. */
struct connection *connection_take(struct publisher *publisher);
void connection_put(struct connection *connection);

/* watch.c */
bool watch_sees_new_era(const struct publisher *publisher, const struct topology *topology);
/* Takes over a new topology's streams. */
void watch_apply(struct publisher *publisher, const struct topology *topology, bool same_outbox);
/* Starts the checks that are due, and returns when it must be called again. */
int64_t watch_step(struct publisher *publisher, int64_t now_ms);
void watch_keep_unmarked(struct publisher *publisher);
/* Asks the running checks to end soon, and lets the next ones start at once. */
void watch_cancel(struct publisher *publisher);
/* Lanes have been gained: what was put off for lack of them is due. */
void watch_hurry(struct publisher *publisher);
/* Stores why nothing goes to any stream. */
void watch_report_all(struct publisher *publisher, const char *reason);
/* Whether some stream's first check since it closed is still to come. */
bool watch_is_checking(const struct publisher *publisher);
/* Whether some stream may have lost events, which would have to be sent again. */
bool watch_suspects_loss(const struct publisher *publisher);
/* Whether it is a stray, or its checks have yet to show that on this connection. */
bool watch_may_be_stray(const struct publisher *publisher);
void watch_free(struct publisher *publisher);

/* chores.c */
/* Starts the chores that are due, and returns when it must be called again. */
int64_t chores_step(struct publisher *publisher, int64_t now_ms);
void chores_wake(struct publisher *publisher);

/* ending.c */
void ending_open(struct publisher *publisher);
/* Returns when it must be called again. */
int64_t ending_step(struct publisher *publisher, int64_t now_ms);
/* The heartbeat that hands the lanes back has ended. */
void ending_left(struct publisher *publisher);
/* Ends a drain that cannot succeed. False if there is none. */
bool ending_give_up_drain(struct publisher *publisher, const struct error *error);
void ending_database_failed(struct publisher *publisher, const struct error *error);
