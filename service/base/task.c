#include "outboxd/base/task.h"

#include "outboxd/base/memory.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

/* A check holds its thread for seconds if its stream does not answer, so checks get the most. */
static const int threads_for[TASK_KINDS] = {[TASK_CONNECTION] = 4, [TASK_STREAM_CHECK] = 16, [TASK_JOB] = 4};

struct post {
    task_step *step;
    void *argument;
};

struct task {
    STAILQ_ENTRY(task) next;
    task_step *work, *done;
    void *argument;
};

struct worker {
    STAILQ_ENTRY(worker) next;
    struct task_pool *pool;
    enum task_kind kind;
    pthread_t thread;
    sem_t wake;
    struct task *task; /* NULL while idle; woken without one, the thread ends */
};

/* Only the loop touches the lists, so they need no lock. */
struct task_pool {
    STAILQ_HEAD(, task) waiting[TASK_KINDS];
    STAILQ_HEAD(, worker) idle[TASK_KINDS];
    int posts[2]; /* a pipe, which keeps each write whole and in order */
    struct event *posted;
    int tasks;
};

static int tasks_in_process;

void task_post(struct task_pool *pool, task_step *step, void *argument)
{
    const struct post post = {step, argument};
    ssize_t written = TEMP_FAILURE_RETRY(write(pool->posts[1], &post, sizeof post));
    REQUIRE(written == sizeof post);
}

static void run_posts(evutil_socket_t pipe, short what, void *unused)
{
    (void)what, (void)unused;
    struct post posts[256];
    ssize_t bytes = read(pipe, posts, sizeof posts);
    for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *posts; i++)
        posts[i].step(posts[i].argument);
}

static void assign_task(struct task_pool *pool, enum task_kind kind)
{
    struct worker *worker = STAILQ_FIRST(&pool->idle[kind]);
    if (worker == NULL || STAILQ_EMPTY(&pool->waiting[kind]))
        return;
    worker->task = STAILQ_FIRST(&pool->waiting[kind]);
    STAILQ_REMOVE_HEAD(&pool->waiting[kind], next);
    STAILQ_REMOVE_HEAD(&pool->idle[kind], next);
    sem_post(&worker->wake);
}

static void finish(void *argument)
{
    struct worker *worker = argument;
    struct task *task = worker->task;
    worker->task = NULL;
    worker->pool->tasks--;
    tasks_in_process--;
    /* A thread keeps the memory that it has used, so the one that ran last is the next to run. */
    STAILQ_INSERT_HEAD(&worker->pool->idle[worker->kind], worker, next);
    assign_task(worker->pool, worker->kind);
    task->done(task->argument);
    free(task);
}

static void *run_tasks(void *argument)
{
    struct worker *worker = argument;
    while (TEMP_FAILURE_RETRY(sem_wait(&worker->wake)) == 0 && worker->task != NULL) {
        worker->task->work(worker->task->argument);
        task_post(worker->pool, finish, worker);
    }
    return NULL;
}

void task_start(struct task_pool *pool, enum task_kind kind, task_step *work, task_step *done, void *argument)
{
    struct task *task = memory_zeroed(1, sizeof *task);
    *task = (struct task){.work = work, .done = done, .argument = argument};
    pool->tasks++;
    tasks_in_process++;
    STAILQ_INSERT_TAIL(&pool->waiting[kind], task, next);
    assign_task(pool, kind);
}

bool task_create_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error)
{
    errno = pthread_create(thread, NULL, run, argument);
    return errno == 0 || error_set(error, ERROR_FAILED,
                                   "cannot start a thread: %m; raise the limit on processes or memory");
}

struct task_pool *task_pool_open(struct event_base *base, struct error *error)
{
    struct task_pool *pool = memory_zeroed(1, sizeof *pool);
    if (pipe2(pool->posts, O_CLOEXEC) != 0) {
        error_set(error, ERROR_FAILED, "cannot open a pipe: %m");
        free(pool);
        return NULL;
    }
    evutil_make_socket_nonblocking(pool->posts[0]);
    pool->posted = event_new(base, pool->posts[0], EV_READ | EV_PERSIST, run_posts, NULL);
    event_add(pool->posted, NULL);
    for (enum task_kind kind = 0; kind < TASK_KINDS; kind++) {
        STAILQ_INIT(&pool->waiting[kind]);
        STAILQ_INIT(&pool->idle[kind]);
        for (int i = 0; i < threads_for[kind]; i++) {
            struct worker *worker = memory_zeroed(1, sizeof *worker);
            *worker = (struct worker){.pool = pool, .kind = kind};
            sem_init(&worker->wake, 0, 0);
            if (!task_create_thread(&worker->thread, run_tasks, worker, error)) {
                free(worker);
                task_pool_close(pool);
                return NULL;
            }
            STAILQ_INSERT_HEAD(&pool->idle[kind], worker, next);
        }
    }
    return pool;
}

void task_pool_close(struct task_pool *pool)
{
    REQUIRE(pool->tasks == 0);
    for (enum task_kind kind = 0; kind < TASK_KINDS; kind++) {
        for (struct worker *worker; (worker = STAILQ_FIRST(&pool->idle[kind])) != NULL; free(worker)) {
            STAILQ_REMOVE_HEAD(&pool->idle[kind], next);
            sem_post(&worker->wake);
            pthread_join(worker->thread, NULL);
        }
    }
    run_posts(pool->posts[0], 0, NULL);
    event_free(pool->posted);
    close(pool->posts[0]);
    close(pool->posts[1]);
    free(pool);
}

int task_count(const struct task_pool *pool)
{
    return pool->tasks;
}

bool task_any_left(void)
{
    return tasks_in_process > 0;
}

void timer_start_us(struct event *timer, int64_t us)
{
    const struct timeval delay = {.tv_sec = us / 1000000, .tv_usec = us % 1000000};
    event_add(timer, &delay);
}

void timer_start_ms(struct event *timer, int64_t ms)
{
    timer_start_us(timer, ms * 1000);
}
