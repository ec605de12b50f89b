/* What keeps many idle outboxes cheap. Once a relay has nothing to do but poll, its outbox is watched: it
 * polls no more, and one statement reads the last positions of all such outboxes of a database. A lone outbox
 * is never watched or idle. */
#pragma once

#include "outboxd/format/delivery.h"

#include <stdbool.h>

struct database;
struct outbox;

struct idle {
    int64_t last;          /* position */
    int64_t moved_ms;      /* when that changed, or there was other work */
    int64_t lone_until_ms; /* the first events after a quiet time leave it idle until then */
    bool watched;
    bool listening, notified; /* writers can notify, and will */
    /* The transactions that could still commit a position up to `last`. */
    int writers;
    int64_t newest_writer;
};

struct watch {
    struct event *timer;
    int64_t due_ms, all_due_ms;
    bool running;
    int *numbers; /* of the outboxes in the statement under way */
};

/* What the relay's queries have shown. */
void idle_take_position(struct outbox *outbox, int64_t last, bool idle_wait);
void idle_take_scan(struct outbox *outbox, const struct scan_summary *summary, int rows);
void idle_take_mark(struct outbox *outbox);
/* It has other work, and polls for at least this long. */
void idle_end(struct outbox *outbox, int64_t for_ms);
/* Whether nothing has happened for some seconds. */
bool outbox_is_quiet(const struct outbox *outbox, int64_t now_ms);
/* Quiet, or nearly, so that heartbeats and jobs can be rarer. */
bool outbox_is_idle(const struct outbox *outbox, int64_t now_ms);
/* When the relay of a watched outbox must step, in order to have writers notify. */
int64_t idle_wake_ms(const struct outbox *outbox, int64_t now_ms);

void watch_open(struct database *database);
/* Notifications may have been missed, so all are read now. */
void watch_hurry(void *database);
void watch_close(struct database *database);
