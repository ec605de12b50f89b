/* The relay's queries. Every event passes through them, so a result's columns are looked up once, and its
 * rows are read in place. */
#pragma once

#include "outboxd/format/delivery.h"
#include "outboxd/format/message.h"
#include "outboxd/store/store.h"

#define STORE_DELIVERY_COLUMNS 22

/* The result of _scan_lanes or _fetch_isolated. */
struct store_fetched {
    const struct rows *rows;
    int count; /* of deliveries */
    int columns[STORE_DELIVERY_COLUMNS];
    int64_t boot, revision;
    cJSON *json; /* the summary as it came */
    struct scan_summary summary;
};

/* Its pointers last as long as the rows. The envelope lacks its source, and its epoch may be 0. */
struct store_delivery {
    int64_t pos, event, ref, size, lane;
    struct envelope envelope;
    const char *payload;
    size_t payload_length;
};

struct store_sent {
    int64_t event, ref, stream_seq;
    int generation, epoch;
};

struct store_checkpoint_row {
    int64_t lane, stream, stream_seq;
};

void store_start_scan_lanes(struct async_db *async, const struct fetch_request *request, int64_t max_payload,
                            async_db_done *done, void *argument);
void store_start_fetch_isolated(struct async_db *async, const struct fetch_request *request,
                                int64_t max_payload, async_db_done *done, void *argument);
/* The caller frees `fetched` after a failure too. */
bool store_read_fetched(const struct rows *rows, bool scanned, struct store_fetched *fetched,
                        struct error *error);
struct store_delivery store_fetched_row(const struct store_fetched *fetched, int row);
void store_fetched_free(struct store_fetched *fetched);

void store_start_begin_idle_wait(struct async_db *async, async_db_done *done, void *argument);
/* For that, or _last_position. */
bool store_read_last_position(const struct rows *rows, int64_t *last, struct error *error);

void store_start_read_checkpoints(struct async_db *async, struct numbers lanes, async_db_done *done,
                                  void *argument);
bool store_read_checkpoint(const struct rows *rows, int row, struct store_checkpoint_row *checkpoint,
                           struct error *error);

void store_start_mark_sent(struct async_db *async, int64_t boot, int stream, int era,
                           const struct store_sent *sent, int count, async_db_done *done, void *argument);
void store_start_isolate(struct async_db *async, const char *publisher, struct store_column lanes,
                         struct store_column tokens, const struct isolation_change *changes, int count,
                         async_db_done *done, void *argument);
/* `floors` is indexed by lane. */
void store_start_raise_floors(struct async_db *async, const char *publisher, int64_t boot,
                              struct store_column lanes, struct store_column tokens, struct numbers floors,
                              async_db_done *done, void *argument);
/* For any of those three. */
bool store_read_written(const struct rows *rows, bool *written, struct error *error);
