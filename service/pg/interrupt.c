/* Lets a signal end the process only after each thread that waits for a statement has cancelled it. */
#include "wire.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int waiters;
static atomic_int fatal_signal;
static atomic_int_fast64_t last_wait_ms = INT64_MAX;

static void die(void)
{
    signal(fatal_signal, SIG_DFL);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_UNBLOCK, &all, NULL);
    raise(fatal_signal);
    /* A container's first process is not ended by a signal's default action. */
    _exit(128 + fatal_signal);
}

static void on_signal(int number)
{
    if (atomic_exchange(&fatal_signal, number) != 0 || waiters == 0)
        die();
}

void db_cancel_on_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction before;
        /* nohup, and a shell's background jobs, rely on an ignored signal staying so. */
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    }
}

void db_stop_waiting(int64_t grace_ms)
{
    last_wait_ms = MIN_OF(last_wait_ms, clock_now_ms() + grace_ms);
}

bool interrupt_is_due(void)
{
    return fatal_signal != 0 || clock_now_ms() >= last_wait_ms;
}

void interrupt_hold(void)
{
    waiters++;
    if (fatal_signal != 0)
        interrupt_release();
}

void interrupt_release(void)
{
    if (--waiters == 0 && fatal_signal != 0)
        die();
    /* The last waiter ends the process. */
    while (fatal_signal != 0)
        pause();
}
