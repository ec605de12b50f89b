/* One run of reconcile: asks a table and its copy the same questions, and lists the rows that differ. */
#pragma once

#include "suspects.h"

struct comparison {
    struct pair *pair;
    const struct side *sides[SIDES];
    struct suspects suspects;
    struct buffer from[SIDES]; /* see `rows` in struct suspects */
    /* SQL on a row r of that, which both databases read alike. */
    struct buffer key_hash, key_order, key_text, key_bytes;
    const char *settings; /* for statement_run; set by the two ways of narrowing down */
    int64_t rows[SIDES];
};

/* Takes a zeroed one, and a pair in which each copied column has its twin. */
void comparison_open(struct comparison *comparison, struct pair *pair);
void comparison_close(struct comparison *comparison);

/* Runs "SELECT columns FROM the table r WHERE rest" on both sides at once. Frees `columns`. Free the answers
 * whether it succeeds or not. */
bool comparison_ask(const struct comparison *comparison, struct buffer *columns, const char *rest,
                    struct rows *answers[SIDES], struct error *error);
void comparison_free_answers(struct rows *answers[SIDES]);
/* Fetches key and hash of the rows that meet a condition, and makes suspects of those that differ. */
bool comparison_list(struct comparison *comparison, const char *within, struct error *error);

/* The two ways to narrow down what to list. Each counts the rows too. The first needs pair_sorts_alike. */
bool ranges_compare(struct comparison *comparison, struct error *error);
bool buckets_compare(struct comparison *comparison, struct error *error);
