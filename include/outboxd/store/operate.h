/* What an operator's commands call. The caller frees each document and set of rows. */
#pragma once

#include "outboxd/store/store.h"

/* (name, value, description) as text: of one setting, in any spelling that configure takes, or (NULL) all. */
struct rows *store_config(struct db *db, const char *name, struct error *error);
bool store_configure(struct store store, const char *name, const char *value, struct error *error);
bool store_confirm(struct store store, const char *what, bool same_stream, bool *changed,
                   struct error *error);
bool store_accept_missed(struct store store, const char *consumer, bool *accepted, struct error *error);

/* Calls outbox.skip for each event if there is a reason, and else outbox.retry, in one transaction.
 * `event_ids` is an array literal, or NULL for all parked events. Returns (event_id, changed) as text. */
struct rows *store_retry_or_skip(struct db *db, const char *event_ids, const char *reason, bool marker,
                                 struct error *error);

struct store_replay_filter {
    const char *aggregate_type, *aggregate_id, *event_type, *since, *until;
};

struct store_replay_outcome {
    bool finished, parked;
    int64_t events, queued;
};

cJSON *store_replay(struct store store, struct store_replay_filter filter, bool dry_run, struct error *error);
cJSON *store_replay_missed(struct store store, const char *consumer, bool dry_run, struct error *error);
cJSON *store_replay_status(struct store store, struct error *error);
bool store_replay_outcome(struct store store, int64_t id, struct store_replay_outcome *out,
                          struct error *error);
bool store_cancel_replay(struct store store, int64_t id, bool *cancelled, struct error *error);
