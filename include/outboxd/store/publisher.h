/* A publisher's calls, other than the relay's queries: its lease, its streams, and its home. */
#pragma once

#include "outboxd/format/message.h"
#include "outboxd/store/store.h"

/* A delivery, and where it was in its stream. stream_seq is 0 for none. One from a receipt has no epoch. */
struct store_message {
    struct message_identity identity;
    int64_t stream_seq;
};

struct store_heartbeat {
    const char *publisher, *name, *notes;
    bool ready, gave_up;
    int64_t lease_ms, boot, revision;
    struct store_column lanes, tokens, streams, stream_seqs, releases;
};

struct store_lease {
    int64_t boot, revision, share, oldest_binary;
    bool due, late_copies;
    cJSON *lanes, *tokens, *home, *peers;
};

void store_start_heartbeat(struct async_db *async, const struct store_heartbeat *heartbeat,
                           async_db_done *done, void *argument);
/* store_free_lease must follow, also after a failure. */
bool store_read_heartbeat(const struct rows *rows, struct store_lease *lease, struct error *error);
void store_free_lease(struct store_lease *lease);

/* Each of these gives one value, or none. */
void store_start_topology(struct async_db *async, async_db_done *done, void *argument);
void store_start_last_position(struct async_db *async, async_db_done *done, void *argument);
void store_start_drain_remaining(struct async_db *async, int64_t upto, int64_t boot,
                                 struct store_column scan_from, async_db_done *done, void *argument);
/* `compacted` is NULL if unknown. */
void store_start_report_stream(struct async_db *async, int stream, const bool *compacted,
                               const char *last_error, const char *publisher, async_db_done *done,
                               void *argument);

struct store_found {
    bool current; /* false if the era has ended, and nothing was recorded */
    int64_t marked, new_epoch;
    struct store_message displaced;
};

/* A negative `read_after` is NULL. */
bool store_record_found(struct store store, int stream, int era, const struct store_message *found,
                        size_t count, int64_t read_after, struct store_found *result, struct error *error);
bool store_read_back_start(struct store store, int stream, struct store_column lanes, int64_t *checkpoint,
                           struct store_message *top, struct error *error);
/* `not_after` is an event's id, or NULL. */
bool store_receipt_before(struct store store, int stream, int64_t stream_seq, const uint8_t *not_after,
                          struct store_message *receipt, struct error *error);
/* `state` is left empty if no loss was declared. */
bool store_declare_loss(struct store store, int stream, int era, int64_t lost_from, struct buffer *state,
                        struct error *error);
bool store_mend_loss(struct store store, int stream, int64_t *voided, struct error *error);

/* A publisher, where it reaches NATS, and the stream in question. */
struct store_site {
    const char *publisher, *login, *address, *server;
    int stream;
};

struct store_site_record {
    char site[16], home[300];
    bool used, seen;
    /* Of the stream, if it was seen. */
    char created[64];
    bool ours;
    int64_t at_ms;
};

bool store_find_site(struct store store, struct store_site site, struct store_site_record *record,
                     struct error *error);
bool store_vouch_for_site(struct store store, struct store_site site, bool recognised, const char *created,
                          bool ours, bool *accepted, struct error *error);
bool store_refute_site(struct store store, struct store_site site, int era, bool *lost, struct error *error);

/* A database's claim to be the outbox's home. */
struct store_claim {
    int64_t boot, epoch, confirmed_ms, serving_since_ms;
    bool yielded;
};

struct store_epochs {
    int64_t known_epoch, unknown_epoch, unknown_us;
};

/* Leaves `boot` at 0 if this database makes no claim. */
bool store_home_claim(struct store store, const char *source, struct store_claim *claim, struct error *error);
bool store_home_meet(struct store store, const char *source, int64_t boot, const struct store_claim *other,
                     struct buffer *outcome, struct error *error);
bool store_home_position(struct store store, int stream, int64_t *after, int64_t *since_us,
                         struct error *error);
bool store_home_judge(struct store store, const struct message_identity *found, size_t count,
                      struct store_epochs *epochs, struct error *error);
bool store_home_pass(struct store store, int64_t boot, bool whole, const struct store_epochs *epochs,
                     int64_t *new_epoch, struct buffer *reason, struct error *error);
