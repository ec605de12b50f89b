/* What the checks share. */
#pragma once

#include "outboxd/base/json.h"
#include "outboxd/doctor/doctor.h"
#include "outboxd/format/topology.h"
#include "outboxd/nats/stream.h"
#include "outboxd/status/status.h"

#include <inttypes.h>

/* In the order of the report. */
enum check {
    CHECK_DATABASE,
    CHECK_DATABASE_SERVER,
    CHECK_SCHEMA,
    CHECK_GRANTS,
    CHECK_HOME,
    CHECK_SNAPSHOTS,
    CHECK_NATS,
    CHECK_NATS_VERSION,
    CHECK_STREAMS,
    CHECK_SUBJECTS,
    CHECK_STREAM_SETTINGS,
    CHECK_MESSAGE_SIZE,
    CHECK_READ_BACK,
    CHECK_PUBLISHERS,
    CHECK_DELIVERY,
    CHECK_PARKED,
    CHECK_RETENTION,
    CHECK_AUDITS,
    CHECK_TRACKING,
    CHECKS,
};

enum level {
    LEVEL_OK,
    LEVEL_SKIPPED,
    LEVEL_WARNING, /* it works, with a risk or a weaker promise */
    LEVEL_PROBLEM, /* events are not getting through, or are being lost */
};

struct checkup {
    const struct db_config *database;
    cJSON *results[CHECKS]; /* each an array, or NULL */
    int warnings;
    int problems;
    /* From the database, for the checks of NATS. NULL and 0 if it could not be read. */
    struct topology *topology;
    cJSON *sources;      /* each that this outbox has used */
    cJSON *recent_types; /* objects with an aggregate_type and an event_type */
    int64_t max_event_bytes;
};

/* `remedy` is NULL for LEVEL_OK and LEVEL_SKIPPED, and never for the others. */
void checkup_add(struct checkup *checkup, enum check check, enum level level, const char *remedy,
                 const char *format, ...) __attribute__((format(printf, 5, 6)));
#define checkup_pass(checkup, check, ...) checkup_add(checkup, check, LEVEL_OK, NULL, __VA_ARGS__)
#define checkup_skip(checkup, check, ...) checkup_add(checkup, check, LEVEL_SKIPPED, NULL, __VA_ARGS__)
#define checkup_warn(checkup, check, remedy, ...)                                                            \
    checkup_add(checkup, check, LEVEL_WARNING, remedy, __VA_ARGS__)
#define checkup_fail(checkup, check, remedy, ...)                                                            \
    checkup_add(checkup, check, LEVEL_PROBLEM, remedy, __VA_ARGS__)
/* Whether the check has reported nothing so far. */
bool checkup_is_silent(const struct checkup *checkup, enum check check);

void check_database(struct checkup *checkup, const struct db_config *config);
/* Judges the result of outbox.status(). */
void check_outbox(struct checkup *checkup, const cJSON *status);
void check_home(struct checkup *checkup, const cJSON *home);
void check_retention(struct checkup *checkup, const cJSON *retention);
void check_audits(struct checkup *checkup, const cJSON *status);
/* Whether publishers can ask each other about copies of the database. */
void check_channel(struct checkup *checkup, struct broker *broker);
void check_nats(struct checkup *checkup, const struct broker_config *config);
void check_stream(struct checkup *checkup, struct broker *broker, const struct topology_stream *stream);
/* Looks among the stream's last messages for another outbox's. */
void check_sources(struct checkup *checkup, struct broker *broker, const struct topology_stream *stream,
                   const struct stream_info *info);
/* Reports a problem, and returns false, if publishers would serve nothing at this NATS system, or would leave
 * a missing stream to its owner. `info` is NULL for a stream that does not exist. */
bool check_site(struct checkup *checkup, struct broker *broker, const struct topology_stream *stream,
                const struct stream_info *info);

/* The most that our headers add to an event: five values of 255 bytes, each byte encoded as three, which
 * makes 3,825; under 560 for the names and the other values; and room to spare. */
#define OWN_HEADERS_MAX_BYTES 4608
