#include "work.h"

#include "outboxd/asset.h"
#include "outboxd/memory.h"
#include "outboxd/store/store.h"
#include "outboxd/task.h"

#include <stdlib.h>

struct rows *work_query(struct db *db, const char *settings, const char *sql, struct params *params,
                        struct error *error)
{
    struct buffer opening = {0};
    buffer_printf(&opening, "%s%s", asset_text("sql/queries/table_begin.sql"), settings);
    struct rows *rows = db_script(db, opening.data, error) ? db_query(db, sql, params, DB_TEXT, error) : NULL;
    buffer_free(&opening);
    if (params != NULL)
        params_free(params);
    if (rows != NULL && db_script(db, "COMMIT", error))
        return rows;
    struct error ignored;
    db_script(db, "ROLLBACK", &ignored);
    rows_free(rows);
    return NULL;
}

void work_fill(struct buffer *out, const char *path, const char *const *pairs)
{
    struct buffer file = {0};
    sql_add_file(&file, path);
    const char *rest = file.data;
    for (const char *open; (open = strstr(rest, "{{")) != NULL;) {
        const char *name = open + 2;
        size_t length = strcspn(name, "}");
        const char *const *pair = pairs;
        while (pair[0] != NULL && (strlen(pair[0]) != length || memcmp(pair[0], name, length) != 0))
            pair += 2;
        REQUIRE(pair[0] != NULL);
        buffer_add(out, rest, (size_t)(open - rest));
        buffer_add_text(out, pair[1]);
        rest = name + length + 2;
    }
    buffer_add_text(out, rest);
    buffer_free(&file);
}

bool work_lost_race(const struct error *error)
{
    return error_is_sqlstate(error, "55P03") || error_is_sqlstate(error, "40001") ||
           error_is_sqlstate(error, "40P01");
}

struct worker {
    const struct work *work;
    pthread_t thread;
    bool started, succeeded;
    struct error error;
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    worker->succeeded = worker->work->run(worker->work->argument, &worker->error);
    return NULL;
}

bool work_together(const struct work *works, size_t count, struct error *error)
{
    struct worker *workers = memory_zeroed(count, sizeof *workers);
    for (size_t i = 0; i < count; i++) {
        workers[i].work = &works[i];
        workers[i].started =
            i > 0 && task_create_thread(&workers[i].thread, run_worker, &workers[i], &workers[i].error);
    }
    run_worker(&workers[0]);
    bool succeeded = true;
    for (size_t i = 0; i < count; i++) {
        if (workers[i].started)
            pthread_join(workers[i].thread, NULL);
        if (succeeded && !workers[i].succeeded) {
            *error = workers[i].error;
            succeeded = false;
        }
    }
    free(workers);
    return succeeded;
}
