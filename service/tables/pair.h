/* A tracked table and its copy: both connections, and both tables' columns. */
#pragma once

#include "outboxd/store/tables.h"
#include "outboxd/tables/table.h"

/* PostgreSQL's own limits. */
#define COLUMNS_MAX 1600
#define KEY_COLUMNS_MAX 32

struct column {
    const char *name;
    const char *quoted;
    const char *type;      /* without domains, length or precision, so that a cast to it cuts nothing off */
    const char *declared;  /* with them */
    const char *operators; /* for a key column, the schema of its = */
    const char *order;     /* equal for columns that sort alike; NULL if that cannot be told */
    size_t key_place;      /* in this table's own key, from 1; 0 for other columns */
    bool json, array, generated;
    bool identity; /* GENERATED ALWAYS, so it cannot be updated */
};

struct side {
    struct db *db;
    int64_t oid;
    struct buffer name; /* quoted, with the schema */
    cJSON *shape;       /* sql/queries/table_describe.sql; owns the columns' text */
    struct column *columns;
    size_t column_count;
    const struct column *key[KEY_COLUMNS_MAX]; /* on both sides in the source's order */
    size_t key_count;
};

struct pair {
    const struct copy_options *options;
    struct store_tracked tracked;
    const char *aggregate_type;
    struct side source, target;
    struct buffer schema; /* the copy's, quoted */
    struct buffer title;  /* the copy and its database, for people */
    bool created;
};

/* Connects to both, and checks that the copy has the table's key. A copy that is missing is made if
 * `create`. Call pair_close whether it succeeds or not. */
bool pair_open(struct pair *pair, const struct copy_options *options, bool create, struct error *error);
void pair_close(struct pair *pair);

/* NULL if there is none. */
const struct column *pair_column(const struct side *side, const char *name);
/* Whether the user has asked to leave this column out of the copy. */
bool pair_ignores(const struct pair *pair, const char *name);
/* Whether events carry this column of the source, and the copy is to have it. */
bool pair_copies(const struct pair *pair, const struct column *column);
/* Whether one member of their shapes is the same on both sides. */
bool pair_agrees_on(const struct pair *pair, const char *fact);
/* Whether both sides are known to put keys in the same order. */
bool pair_sorts_alike(const struct pair *pair);
/* Adds the key's columns, each after `prefix`. */
void pair_add_key(struct buffer *out, const struct side *side, const char *prefix);
/* Adds SQL that compares the key of row r with the first elements of the text array c.cell. */
void pair_add_same_key(struct buffer *out, const struct side *side);

/* How far a mirror has read, as stored beside the copy. */
struct saved_cursor {
    int64_t id; /* 0 if no mirror has run on this copy */
    int64_t stream_seq;
    int64_t era;
    char stream[256];
    char message_id[64];
    char source[256];
    char aggregate_type[256];
};

/* Whether the mirror's own tables are there. */
bool pair_has_state(const struct pair *pair, bool *present, struct error *error);
bool pair_read_cursor(const struct pair *pair, struct saved_cursor *saved, struct error *error);
