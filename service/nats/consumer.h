/* A reader's temporary pull consumer, made to fit the limits of the server, the account and the stream. */
#pragma once

#include "outboxd/nats/reader.h"

#define CONSUMER_NAME_SIZE 32

struct consumer {
    char name[CONSUMER_NAME_SIZE];
    char node[256];    /* that serves it; empty outside a cluster */
    int version;       /* of that node, or 0 */
    int64_t pending;   /* at its start */
    int64_t max_batch; /* of a pull; 0 for no limit */
};

/* Starts at options->start_seq, or else by time. `patient` waits longer for the answer. */
bool consumer_create(struct broker *broker, const struct reader_options *options, bool patient,
                     struct consumer *consumer, struct error *error);
/* If this fails, the consumer expires. */
void consumer_delete(struct broker *broker, const char *stream, const struct consumer *consumer);
/* A cluster puts a consumer on any replica of the stream, and that may be behind. */
bool consumer_is_on_leader(struct broker *broker, const char *stream, const struct consumer *consumer,
                           bool *on_leader, struct error *error);

/* Whether this failure says that no consumer is to be had, as opposed to an outage. */
bool consumer_is_refused(const struct error *error);
/* Makes consumer_create fail so for a while: the server logs every denial. */
void consumer_note_denial(struct broker *broker, const char *stream, const struct error *denial);
