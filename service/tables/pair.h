/* A table and its copy: their names, their columns, and what a mirror has stored about them. */
#pragma once

#include "links.h"
#include "types.h"

/* PostgreSQL's own limits. */
#define COLUMNS_MAX 1600
#define KEY_COLUMNS_MAX 32

struct column {
    const char *name;
    const char *quoted;
    const char *type;      /* without domains, length or precision, so that a cast to it cuts nothing off */
    const char *exact;     /* without domains */
    const char *declared;  /* with all */
    const char *missing;   /* a literal of the value that rows from before the column have, or NULL */
    const char *operators; /* for a key column, the schema of its = */
    const char *order;     /* equal for columns that sort alike; NULL if that cannot be told */
    int64_t number;
    size_t key_place; /* in this table's own key, from 1; 0 for other columns */
    bool generated;
    bool identity; /* GENERATED ALWAYS, so it cannot be updated */
    bool plain;    /* it has no default, and no NOT NULL but the key's */

    /* Set by columns_match. */
    struct column *twin;  /* the other side's, or NULL */
    const char *wanted;   /* in the table: its name in the copy, or NULL if it is not copied */
    const cJSON *binding; /* in the copy: what the mirror has stored about it, or NULL */
};

struct side {
    struct db *db;
    int64_t oid;
    struct buffer name; /* quoted, with the schema */
    cJSON *description; /* sql/queries/table_describe.sql; without the columns */
    char *text;         /* that of the columns */
    struct column *columns;
    size_t column_count;
    struct column *key[KEY_COLUMNS_MAX]; /* after columns_match_key, on both sides in the table's order */
    size_t key_count;
};

struct pair {
    const struct copy_options *options;
    struct links *links;
    cJSON *table;          /* an element of store_copied_tables */
    struct reread *reread; /* for a captured table, else NULL */
    struct buffer aggregate_type;
    struct side source, target; /* the target's oid is 0 if there is no copy yet */
    struct buffer schema;       /* the copy's, quoted */
    bool has_schema;
    struct buffer title; /* the copy and its database, for people */
    cJSON *state;        /* an element of links.states, or NULL if no mirror has run on this copy */
};

/* Describes the table, and finds and describes its copy. Call pair_close whether it succeeds or not. */
bool pair_open(struct pair *pair, const struct copy_options *options, struct links *links, const cJSON *table,
               struct error *error);
void pair_close(struct pair *pair);
/* These read anew, and end the life of pointers into what they replace. */
bool pair_describe_source(struct pair *pair, const cJSON *table, struct error *error);
bool pair_describe_target(struct pair *pair, struct error *error);
bool pair_find_target(struct pair *pair, struct error *error);
bool pair_read_state(struct pair *pair, struct error *error);

/* NULL if there is none. */
struct column *pair_column(const struct side *side, const char *name);
/* Whether one member of their descriptions is the same on both sides. */
bool pair_agrees_on(const struct pair *pair, const char *fact);
/* Whether both sides are known to put keys in the same order. */
bool pair_sorts_alike(const struct pair *pair);
/* Adds the key's columns, each after `prefix`. */
void pair_add_key(struct buffer *out, const struct side *side, const char *prefix);
