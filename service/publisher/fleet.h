/* The databases that the process serves, and the coming and going of their outboxes. */
#pragma once

#include "idle.h"
#include "outboxd/store/outboxes.h"

#include <sys/queue.h>

/* An outbox's number must fit into a ticket, between the relay's bits and the sender's. */
#define OUTBOXES_MAX 4096

struct publisher;

struct database {
    TAILQ_ENTRY(database) next;
    struct publisher *publisher;
    char *name;              /* NULL for the URL's */
    struct db_config config; /* a copy, for a connecting task that is left behind at the end */
    struct db_pool *pool;
    TAILQ_HEAD(, outbox) outboxes; /* the retired ones among them */
    bool retired;

    /* The rest is used only with patterns. */
    struct async_db *async;
    bool lists_databases; /* it is only asked for those, and has no outboxes */
    struct {
        bool running, done_once;
        int64_t due_ms;
        cJSON *found;
        struct error error;
    } search;
    struct watch watch;
};

void fleet_open(struct publisher *publisher);
/* Whether every database has been searched for outboxes. */
bool fleet_is_known(const struct publisher *publisher);
/* Disconnects from all databases. */
void fleet_stop(struct publisher *publisher);
/* When no task is left. */
void fleet_free(struct publisher *publisher);

/* lifetime.c */
/* `schema` is NULL for the process's lone outbox. */
void outbox_add(struct database *database, const char *schema);
/* Stops all its work. Its lease runs out by itself, since its schema is gone. */
void outbox_retire(struct outbox *outbox);
/* When no check or job of its is running. */
void outbox_close_jobs(struct outbox *outbox);
/* Once it is retired or stopped, and nothing of it is running. */
void outbox_free(struct outbox *outbox);
