#include "parallel.h"

#include "outboxd/base/memory.h"
#include "outboxd/base/task.h"

#include <stdlib.h>

struct thread {
    const struct step *step;
    pthread_t id;
    bool started, succeeded;
    struct error error;
};

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    thread->succeeded = thread->step->run(thread->step->argument, &thread->error);
    return NULL;
}

bool parallel_run(const struct step *steps, size_t count, struct error *error)
{
    struct thread *threads = memory_zeroed(count, sizeof *threads);
    for (size_t i = 0; i < count; i++) {
        threads[i].step = &steps[i];
        threads[i].started =
            i > 0 && task_create_thread(&threads[i].id, run_thread, &threads[i], &threads[i].error);
    }
    run_thread(&threads[0]);
    bool succeeded = true;
    for (size_t i = 0; i < count; i++) {
        if (threads[i].started)
            pthread_join(threads[i].id, NULL);
        if (succeeded && !threads[i].succeeded) {
            *error = threads[i].error;
            succeeded = false;
        }
    }
    free(threads);
    return succeeded;
}
