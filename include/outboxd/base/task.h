/* A pool of threads beside the event loop. Whatever may block (name lookup, connecting, a JetStream request)
 * runs there as a task, so that the loop never blocks. Threads are added when a task has waited for
 * 10 ms, up to 512 of a kind, and end after 10 s without work. */
#pragma once

#include "outboxd/base/error.h"

#include <pthread.h>
#include <stdint.h>

struct event;
struct event_base;
struct task_pool;

/* Each kind has its own queue and threads, so a task waits only behind others of its kind. */
enum task_kind {
    TASK_CONNECTION,   /* opens or closes a connection */
    TASK_STREAM_CHECK, /* at most one for each stream */
    TASK_JOB,          /* all else, such as pruning */
    TASK_KINDS,
};

typedef void task_step(void *argument);

/* Starts one thread of each kind, so that every task gets its turn even if no more can be had. */
struct task_pool *task_pool_open(struct event_base *base, struct error *error);
/* Only when task_count is 0. Makes the calls that are still posted. */
void task_pool_close(struct task_pool *pool);

/* From the loop: runs `work` on one of the threads, then `done` on the loop. Between the two calls only
 * the task touches `argument`. */
void task_start(struct task_pool *pool, enum task_kind kind, task_step *work, task_step *done,
                void *argument);
/* From any thread: has the loop call `step`, in the order of posting. It never waits for the loop. */
void task_post(struct task_pool *pool, task_step *step, void *argument);
/* The tasks that are queued or running. */
int task_count(const struct task_pool *pool);
/* Whether any pool has a task left, stuck in a name lookup, say. If so, the libraries' exit handlers must
 * not run. */
bool task_any_left(void);

/* pthread_create, for a thread outside the pool. */
bool task_create_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error);

/* Starts, or starts again, one of libevent's timers. */
void timer_start_us(struct event *timer, int64_t us);
void timer_start_ms(struct event *timer, int64_t ms);
