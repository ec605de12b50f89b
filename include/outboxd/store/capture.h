/* What capture calls. `name` is a capture's, `type` a captured table's aggregate type, and `facts` a result
 * of sql/queries/capture_describe.sql. A function that returns a document gives a JSON null for NULL. */
#pragma once

#include "outboxd/store/store.h"

/* `exclude` and `expose` end with a NULL. */
bool store_capture_register(struct store store, const char *name, const char *publication, const cJSON *facts,
                            const char *const *exclude, const char *const *expose, struct error *error);
cJSON *store_capture_plan(struct store store, const char *name, struct error *error);
cJSON *store_capture_report(struct store store, const char *name, int64_t token, const cJSON *facts,
                            struct error *error);
cJSON *store_capture_claim(struct store store, const char *name, int64_t token, const cJSON *facts,
                           struct error *error);
bool store_capture_stop(struct store store, const char *name, const char *cause, struct error *error);
bool store_capture_skip_gap(struct store store, const char *name, const char *cause, const cJSON *facts,
                            bool prepared, bool *keeps_slot, struct error *error);
/* `types` is an array of texts, or NULL. */
bool store_capture_drop(struct store store, const char *name, const struct param *types, struct error *error);
cJSON *store_capture_want(struct store store, const char *name, struct error *error);
cJSON *store_find_captured(struct store store, const char *table, struct error *error);

/* Parallel arrays, but for `commits` and `times`, which have one element for each transaction. */
struct store_changes {
    struct params arrays;
    struct param *types, *ids, *event_types, *payloads, *txids, *commits, *times, *keys;
    cJSON *notes; /* may be NULL */
};

/* An LSN of 0 is NULL. */
struct store_place {
    uint64_t from_lsn, stored_lsn, last_lsn;
    int64_t last_time;
};

bool store_capture_store(struct store store, const char *name, int64_t token, struct store_place place,
                         const struct store_changes *changes, struct error *error);
struct rows *store_capture_live_keys(struct store store, const char *type, const char *after,
                                     struct error *error);

bool store_capture_backfill(struct store store, const char *type, bool restart, struct error *error);
struct rows *store_capture_rereads(struct store store, const char *type, const char *const *repairs,
                                   size_t count, struct error *error);
/* *stored is -1 if the rows must be read again. */
bool store_capture_snapshots(struct store store, const char *type, const cJSON *reading,
                             const struct store_changes *changes, int64_t *stored, struct error *error);
