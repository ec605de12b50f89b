/* The pool of threads beside the event loop. */
#include "outboxd/base/task.h"
#include "unit.h"

#include <event2/event.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

enum {
    WAITERS = 255,
    POSTS = 10000,
};

static struct task_pool *pool;
static sem_t connected;
static int finished, delivered;

static void count(void *unused)
{
    (void)unused;
    finished++;
}

static void wait_for_connection(void *unused)
{
    (void)unused;
    sem_wait(&connected);
    sem_post(&connected);
}

static void open_connection(void *unused)
{
    (void)unused;
    sem_post(&connected);
}

static struct event_base *open_pool(void)
{
    struct error error;
    struct event_base *base = event_base_new();
    pool = task_pool_open(base, &error);
    assert_non_null(pool);
    finished = 0;
    return base;
}

static void finish_and_close(struct event_base *base)
{
    assert_true(task_any_left());
    while (task_count(pool) > 0)
        event_base_loop(base, EVLOOP_ONCE);
    assert_false(task_any_left());
    task_pool_close(pool);
    event_base_free(base);
}

static void connecting_never_waits_behind_tasks_that_need_the_connection(void **state)
{
    (void)state;
    struct event_base *base = open_pool();
    sem_init(&connected, 0, 0);
    for (int i = 0; i < WAITERS; i++) {
        task_start(pool, TASK_STREAM_CHECK, wait_for_connection, count, NULL);
        task_start(pool, TASK_JOB, wait_for_connection, count, NULL);
    }
    task_start(pool, TASK_CONNECTION, open_connection, count, NULL);
    finish_and_close(base);
    assert_int_equal(finished, 2 * WAITERS + 1);
}

static char places[POSTS];

static void deliver(void *place)
{
    assert_ptr_equal(place, &places[delivered++]);
    assert_int_equal(finished, 0);
}

static void post_many(void *unused)
{
    (void)unused;
    for (int i = 0; i < POSTS; i++)
        task_post(pool, deliver, &places[i]);
}

static void posts_arrive_in_order_and_before_their_task_is_done(void **state)
{
    (void)state;
    struct event_base *base = open_pool();
    task_start(pool, TASK_JOB, post_many, count, NULL);
    finish_and_close(base);
    assert_int_equal(delivered, POSTS);
}

static void tasks_that_block_delay_no_other_of_their_kind(void **state)
{
    (void)state;
    struct event_base *base = open_pool();
    sem_init(&connected, 0, 0);
    for (int i = 0; i < WAITERS; i++)
        task_start(pool, TASK_STREAM_CHECK, wait_for_connection, count, NULL);
    task_start(pool, TASK_STREAM_CHECK, open_connection, count, NULL);
    finish_and_close(base);
    assert_int_equal(finished, WAITERS + 1);
}

static void posting_never_waits_for_the_loop_and_closing_makes_every_call(void **state)
{
    (void)state;
    struct event_base *base = open_pool();
    delivered = 0;
    post_many(NULL);
    task_pool_close(pool);
    event_base_free(base);
    assert_int_equal(delivered, POSTS);
}

static void a_thread_that_cannot_start_is_an_error(void **state)
{
    (void)state;
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, SIZE_MAX / 2);
    pthread_setattr_default_np(&impossible);
    struct error error;
    struct event_base *base = event_base_new();
    pool = task_pool_open(base, &error);
    pthread_setattr_default_np(&usual);
    assert_null(pool);
    assert_non_null(strstr(error.text, "cannot start a thread"));
    event_base_free(base);
}

int main(void)
{
    alarm(120); /* a deadlock fails the test */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connecting_never_waits_behind_tasks_that_need_the_connection),
        cmocka_unit_test(posts_arrive_in_order_and_before_their_task_is_done),
        cmocka_unit_test(tasks_that_block_delay_no_other_of_their_kind),
        cmocka_unit_test(posting_never_waits_for_the_loop_and_closing_makes_every_call),
        cmocka_unit_test(a_thread_that_cannot_start_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
