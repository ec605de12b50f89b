/* A mirror between one connecting and the next, and the parts that work on it.
 *
 * While a batch is applied, another thread reads the next. That one uses the feeds' readers and holes, and
 * only those members of a copy that are marked as fixed. */
#pragma once

#include "../columns.h"
#include "batch.h"
#include "outboxd/format/topology.h"

/* A column as some events name it, and how its values get into the copy. */
struct field {
    const char *name;
    const struct column *own; /* the copy's; NULL if the values are left out */
    const char *via;          /* the type to read them as first, or NULL */
    bool json, array;
    bool checked; /* the copy's type may not hold them all */
};

/* The columns of a table as some events have them. Those of 0.1.0 have an empty text. */
struct shape {
    struct shape *next;
    struct buffer text;
    cJSON *json;
    struct field *fields;
    size_t field_count;
    bool lossy; /* the copy gets no value for a column that these events had */
};

struct copy {
    struct pair pair;
    int64_t id;        /* in its outboxd_mirror */
    size_t home;       /* the place of that one's schema */
    int64_t saved_seq; /* the cursor, as stored there */
    struct shape *shapes;
    bool has_many_shapes;
    struct tally *tally;
    int64_t applying; /* rows written in the open transaction */

    /* Fixed. */
    size_t feed;
    struct buffer type_header;
    int64_t start_seq;
};

/* A stream, read once for all the copies whose tables are routed to it. */
struct feed {
    const struct topology_stream *stream;
    struct reader *reader;
    int64_t first_seq, last_seq; /* of the stream, as last seen */
    int64_t end_seq;             /* where --drain stops */
    bool ended;
    bool compacted;
    bool only_compacts;  /* only a newer message of the same subject ever removes one */
    struct buffer holes; /* those passed and not yet judged */
    struct reach applied;
};

/* What is kept of a table across sessions. */
struct tally {
    struct tally *next;
    struct buffer table, target;
    int64_t stream_seq, events, applied;
};

/* The transactions that are read and not applied. */
struct holding {
    int64_t changes; /* never too few */
    int64_t transactions, oldest_us;
    bool unresolved;                         /* some may be free to go, although nothing has changed */
    char asked[TX_SIZE];                     /* the open ones are asked about in turn, after this one */
    int64_t progressed_ms;                   /* when the outbox last had news of one */
    struct buffer parked, parked_this_round; /* an event that one waits for */
};

struct session {
    const struct mirror_options *options;
    struct links links;
    struct broker *broker;
    struct topology *topology;
    struct copy *copies;
    size_t copy_count;
    struct feed *feeds;
    size_t feed_count;
    char **homes; /* quoted schemas. The first copy's comes first. */
    size_t home_count;
    int64_t team;
    struct buffer settings; /* for statement_begin */
    struct holding holding;
    int64_t reported_ms;
};

/* state.c: the mirror's own tables. */
/* Opens each table's copy, which it creates if need be. `restart` forgets what was applied to them. */
bool state_open(struct session *session, bool restart, struct error *error);
/* Runs a file of sql/queries/mirror/ on the tables of one home. `params` is freed. */
struct rows *state_query(const struct session *session, size_t home, const char *file, struct params *params,
                         struct error *error);
bool state_execute(const struct session *session, size_t home, const char *file, struct params *params,
                   struct error *error);
void state_add_sql(const struct session *session, size_t home, const char *file, const char *fresh,
                   struct buffer *sql);
/* Adds the team, then the ids of a home's copies. */
void state_add_team(const struct session *session, size_t home, struct params *params);
/* Sets columns of the copy's row, from $1 on, then reads it and matches the columns again. Frees `params`. */
bool state_update(struct copy *copy, const char *assignments, struct params *params, struct error *error);
/* In a transaction: moves the cursors of the batch's copies, or of `all`. ERROR_UNAVAILABLE if another mirror
 * has. */
bool state_move(struct session *session, const struct batch *batch, bool all, struct error *error);
/* How far a copy's table has been read, given how far the streams have. */
struct store_position state_position(const struct session *session, const struct copy *copy,
                                     int64_t read_seq);

/* feed.c: the streams. */
/* Finds each copy's stream and its place in it, and opens the readers. */
bool feeds_open(struct session *session, struct error *error);
/* Looks at the streams again. ERROR_UNAVAILABLE if the session has to begin anew. */
bool feeds_check(struct session *session, struct error *error);
/* Notes that the stream holds nothing from `first` to `last`. */
void feed_add_hole(struct feed *feed, int64_t first, int64_t last);
/* Fails, saying what to do, if the holes since the last call held something that a copy needs. */
bool feeds_judge_holes(struct session *session, struct error *error);

/* read.c: fills a batch, from where `before` ended. It waits about `idle_ms` for the first message. */
bool read_batch(struct session *session, const struct batch *before, struct batch *batch, int64_t idle_ms,
                struct error *error);

/* follow.c: the copy's columns. Not in a transaction. */
void follow_add_column(struct buffer *sql, const struct column *column);
/* Adds the statement that gives a column of the copy this type, after any that `sql` has. */
void follow_add_retype(struct buffer *sql, const struct pair *pair, const struct column *own,
                       const char *type);
/* Makes the copy fit its table as last described, or fails with the statements that would. */
bool follow_table(struct copy *copy, struct error *error);
/* Makes a column of the copy fit the type that past events have. */
bool follow_past_type(struct copy *copy, const struct column *own, const struct type *given,
                      struct error *error);
/* Fails with the statement that gives a column of the copy its table's type. */
bool follow_refuse_type(const struct pair *pair, const struct column *own, const char *why,
                        struct error *error);

/* shapes.c */
/* NULL if it has not been learnt. */
const struct shape *shapes_find(const struct copy *copy, struct slice text);
/* Prepares the copy for events of this shape. Not in a transaction. */
bool shapes_learn(struct copy *copy, struct slice text, struct error *error);
void shapes_free(struct copy *copy);

/* apply.c: in a transaction, writes the changes of a sorted batch that are not held. */
bool apply_changes(struct session *session, const struct batch *batch, struct error *error);

/* settle.c: one step. Applies the whole transactions among a sorted batch and what is held, and holds the
 * rest. */
bool settle_batch(struct session *session, struct batch *batch, bool save_all, struct error *error);

/* held.c: the held changes. All but the first two belong in a transaction. */
bool held_recall(struct session *session, struct error *error);
bool held_count(struct session *session, struct error *error);
bool held_store(struct session *session, const struct batch *batch, struct error *error);
/* Applies what can go after changes to the transactions in `params`, as release.sql takes them. */
bool held_release(struct session *session, struct params *params, struct error *error);

/* report.c: what the outbox and the probes are told. */
/* `state` is running, drained or stopped; `problem` may be NULL. */
bool report_state(struct session *session, const char *state, const char *problem, struct error *error);
bool report_if_due(struct session *session, struct error *error);
/* Warns, and has the copy count as wrong until a reconcile has passed. `ids` and `numbers` may be NULL. */
bool report_doubt(const struct copy *copy, const char *reason, const struct param *ids,
                  const struct param *numbers, struct error *error);
void report_probes(struct probes *probes, const struct tally *tallies, int64_t held, const char *unready);
