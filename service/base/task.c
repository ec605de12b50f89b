#include "outboxd/base/task.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"

#include <errno.h>
#include <event2/event.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
    THREADS_MAX = 512,
    WAIT_MS = 10,
    UNUSED_MS = 10000,
};

struct post {
    STAILQ_ENTRY(post) next;
    task_step *step;
    void *argument;
};

STAILQ_HEAD(posts, post);

struct task {
    STAILQ_ENTRY(task) next;
    task_step *work, *done;
    void *argument;
    struct outbox_name outbox;
    int64_t queued_ms;
};

struct worker {
    TAILQ_ENTRY(worker) next;
    struct crew *crew;
    pthread_t thread;
    sem_t wake;
    struct task *task; /* NULL while idle; woken without one, the thread ends */
    int64_t idle_since_ms;
};

/* The tasks and threads of one kind. Only the loop touches them, so they need no lock. */
struct crew {
    struct task_pool *pool;
    STAILQ_HEAD(, task) waiting;
    TAILQ_HEAD(workers, worker) idle; /* the last to have worked comes first */
    int threads;
    struct event *grow, *shrink;
};

struct task_pool {
    struct crew crews[TASK_KINDS];
    int tasks;
    int signal; /* an eventfd */
    struct event *posted;
    pthread_mutex_t lock; /* for the posts */
    struct posts posts;
};

static int tasks_in_process;

void task_post(struct task_pool *pool, task_step *step, void *argument)
{
    struct post *post = memory_resize(NULL, sizeof *post);
    *post = (struct post){.step = step, .argument = argument};
    pthread_mutex_lock(&pool->lock);
    bool first = STAILQ_EMPTY(&pool->posts);
    STAILQ_INSERT_TAIL(&pool->posts, post, next);
    pthread_mutex_unlock(&pool->lock);
    if (first)
        eventfd_write(pool->signal, 1);
}

static void run_posts(evutil_socket_t signal, short what, void *argument)
{
    (void)what;
    struct task_pool *pool = argument;
    struct posts posts = STAILQ_HEAD_INITIALIZER(posts);
    eventfd_t count;
    eventfd_read(signal, &count);
    pthread_mutex_lock(&pool->lock);
    STAILQ_CONCAT(&posts, &pool->posts);
    pthread_mutex_unlock(&pool->lock);
    for (struct post *post = STAILQ_FIRST(&posts), *next; post != NULL; post = next) {
        next = STAILQ_NEXT(post, next);
        post->step(post->argument);
        free(post);
    }
}

static void assign_task(struct crew *crew)
{
    struct worker *worker = TAILQ_FIRST(&crew->idle);
    if (worker != NULL && !STAILQ_EMPTY(&crew->waiting)) {
        worker->task = STAILQ_FIRST(&crew->waiting);
        STAILQ_REMOVE_HEAD(&crew->waiting, next);
        TAILQ_REMOVE(&crew->idle, worker, next);
        sem_post(&worker->wake);
    }
    if (!STAILQ_EMPTY(&crew->waiting) && !evtimer_pending(crew->grow, NULL))
        timer_start_ms(crew->grow, WAIT_MS);
}

static void finish(void *argument)
{
    struct worker *worker = argument;
    struct task *task = worker->task;
    worker->task = NULL;
    worker->idle_since_ms = clock_now_ms();
    worker->crew->pool->tasks--;
    tasks_in_process--;
    /* A thread keeps the memory that it has used, so the one that ran last is the next to run. */
    TAILQ_INSERT_HEAD(&worker->crew->idle, worker, next);
    assign_task(worker->crew);
    struct outbox_name before = log_set_outbox(task->outbox);
    task->done(task->argument);
    log_set_outbox(before);
    free(task);
}

static void *run_tasks(void *argument)
{
    struct worker *worker = argument;
    while (TEMP_FAILURE_RETRY(sem_wait(&worker->wake)) == 0 && worker->task != NULL) {
        log_set_outbox(worker->task->outbox);
        worker->task->work(worker->task->argument);
        task_post(worker->crew->pool, finish, worker);
    }
    return NULL;
}

void task_start(struct task_pool *pool, enum task_kind kind, task_step *work, task_step *done, void *argument)
{
    struct task *task = memory_resize(NULL, sizeof *task);
    *task = (struct task){.work = work,
                          .done = done,
                          .argument = argument,
                          .outbox = log_outbox(),
                          .queued_ms = clock_now_ms()};
    pool->tasks++;
    tasks_in_process++;
    STAILQ_INSERT_TAIL(&pool->crews[kind].waiting, task, next);
    assign_task(&pool->crews[kind]);
}

bool task_create_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error)
{
    errno = pthread_create(thread, NULL, run, argument);
    return errno == 0 || error_set(error, ERROR_FAILED,
                                   "cannot start a thread: %m; raise the limit on processes or memory");
}

static bool add_worker(struct crew *crew, struct error *error)
{
    struct worker *worker = memory_zeroed(1, sizeof *worker);
    worker->crew = crew;
    sem_init(&worker->wake, 0, 0);
    if (!task_create_thread(&worker->thread, run_tasks, worker, error)) {
        free(worker);
        return false;
    }
    TAILQ_INSERT_HEAD(&crew->idle, worker, next);
    if (++crew->threads > 1 && !evtimer_pending(crew->shrink, NULL))
        timer_start_ms(crew->shrink, UNUSED_MS);
    assign_task(crew);
    return true;
}

static void end_worker(struct worker *worker)
{
    TAILQ_REMOVE(&worker->crew->idle, worker, next);
    worker->crew->threads--;
    sem_post(&worker->wake);
    pthread_join(worker->thread, NULL);
    free(worker);
}

/* A quarter more at a time, so that a burst of short tasks does not get a thread for each. */
static void on_grow(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct crew *crew = argument;
    struct error error;
    for (int most = MIN_OF(crew->threads + crew->threads / 4 + 1, THREADS_MAX);
         crew->threads < most && !STAILQ_EMPTY(&crew->waiting) &&
         clock_now_ms() - STAILQ_FIRST(&crew->waiting)->queued_ms >= WAIT_MS;) {
        if (!add_worker(crew, &error)) {
            log_warn("%s. Until then, checks and jobs take turns", error.text);
            timer_start_ms(crew->grow, UNUSED_MS);
            return;
        }
    }
    assign_task(crew);
}

static void on_shrink(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct crew *crew = argument;
    for (struct worker *worker = TAILQ_FIRST(&crew->idle), *next; worker != NULL; worker = next) {
        next = TAILQ_NEXT(worker, next);
        if (crew->threads > 1 && clock_now_ms() - worker->idle_since_ms >= UNUSED_MS)
            end_worker(worker);
    }
    if (crew->threads > 1)
        timer_start_ms(crew->shrink, UNUSED_MS / 4);
}

struct task_pool *task_pool_open(struct event_base *base, struct error *error)
{
    struct task_pool *pool = memory_zeroed(1, sizeof *pool);
    pool->signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pool->signal < 0) {
        error_set(error, ERROR_FAILED, "cannot open an eventfd: %m");
        free(pool);
        return NULL;
    }
    pthread_mutex_init(&pool->lock, NULL);
    STAILQ_INIT(&pool->posts);
    pool->posted = event_new(base, pool->signal, EV_READ | EV_PERSIST, run_posts, pool);
    event_add(pool->posted, NULL);
    bool started = true;
    for (struct crew *crew = pool->crews; crew < pool->crews + TASK_KINDS; crew++) {
        crew->pool = pool;
        STAILQ_INIT(&crew->waiting);
        TAILQ_INIT(&crew->idle);
        crew->grow = evtimer_new(base, on_grow, crew);
        crew->shrink = evtimer_new(base, on_shrink, crew);
        started = started && add_worker(crew, error);
    }
    if (started)
        return pool;
    task_pool_close(pool);
    return NULL;
}

void task_pool_close(struct task_pool *pool)
{
    REQUIRE(pool->tasks == 0);
    for (struct crew *crew = pool->crews; crew < pool->crews + TASK_KINDS; crew++) {
        for (struct worker *worker = TAILQ_FIRST(&crew->idle), *next; worker != NULL; worker = next) {
            next = TAILQ_NEXT(worker, next);
            end_worker(worker);
        }
        event_free(crew->grow);
        event_free(crew->shrink);
    }
    while (!STAILQ_EMPTY(&pool->posts))
        run_posts(pool->signal, 0, pool);
    event_free(pool->posted);
    close(pool->signal);
    pthread_mutex_destroy(&pool->lock);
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
