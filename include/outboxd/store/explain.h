/* The database's half of `outboxd explain` and of the page's look-up. */
#pragma once

#include "outboxd/store/store.h"

#define EXPLAIN_EVENTS_DEFAULT 20

/* An event, or else an aggregate. */
struct explain_question {
    const char *event_id;
    const char *aggregate_type;
    const char *aggregate_id;
    int64_t list_limit;
};

/* The caller frees the result, and hands it to whereabouts_add before showing it. */
cJSON *store_explain(struct store store, const struct explain_question *question, struct error *error);
