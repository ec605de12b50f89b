/* A logical replication connection to PostgreSQL. Every wait has a deadline. One thread uses it at a time. */
#pragma once

#include "outboxd/pg/db.h"

/* A log sequence number (LSN) is a place in the write-ahead log. */
#define LSN_TEXT_SIZE 18
const char *lsn_format(uint64_t lsn, char text[LSN_TEXT_SIZE]);
/* 0 for NULL, and for text that is none. */
uint64_t lsn_parse(const char *text);

struct replication;

struct replication *replication_connect(const struct db_config *config, struct error *error);
/* Takes NULL too. */
void replication_close(struct replication *replication);

/* Runs SQL or a replication command, and returns its last result in text form. The caller frees it. */
struct rows *replication_command(struct replication *replication, const char *command, struct error *error);
/* Runs START_REPLICATION. From then on only the calls below work. */
bool replication_start(struct replication *replication, const char *command, struct error *error);

struct replication_message {
    enum {
        REPLICATION_NOTHING, /* wait for the socket */
        REPLICATION_DATA,
        REPLICATION_KEEPALIVE,
    } kind;
    const char *data; /* the output plugin's message, until the next read */
    size_t length;
    uint64_t sent_lsn; /* of a keepalive: whatever committed before it has been sent */
    bool wants_reply;
};

/* Neither blocks. */
bool replication_read(struct replication *replication, struct replication_message *message,
                      struct error *error);
/* Lets the server forget what committed before `lsn`, and with `ping` asks it for a keepalive. */
bool replication_confirm(struct replication *replication, uint64_t lsn, bool ping, struct error *error);
int replication_socket(const struct replication *replication);
/* Ends the stream, and waits until the server has taken all confirmations and freed the slot. */
bool replication_end(struct replication *replication, struct error *error);
