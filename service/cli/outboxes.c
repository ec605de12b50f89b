#include "outboxes.h"

#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <stdio.h>

enum {
    /* PostgreSQL's longest name. */
    PATTERN_BYTES_MAX = 63
};

/* Copies, since the log names the outbox until the process ends. */
static char schema_texts[PATTERNS_MAX][PATTERN_BYTES_MAX + 1],
    database_texts[PATTERNS_MAX][PATTERN_BYTES_MAX + 1];
static struct outbox_patterns patterns;

static bool add(const char *flag, const char *text, size_t length, const char **list,
                char (*texts)[PATTERN_BYTES_MAX + 1], struct error *error)
{
    size_t count = 0;
    while (list[count] != NULL)
        count++;
    if (count == PATTERNS_MAX)
        return error_set(error, ERROR_USAGE, "--%s can be given at most %d times", flag, PATTERNS_MAX);
    /* The text is not shown, since it may hold a password. */
    if (strstr(text, "://") != NULL || strchr(text, '=') != NULL)
        return error_set(error, ERROR_USAGE, "--%s takes a name; did you mean --database-url?", flag);
    if (length == 0 || length > PATTERN_BYTES_MAX)
        return error_set(error, ERROR_USAGE, "--%s must be 1 to %d bytes long", flag, PATTERN_BYTES_MAX);
    snprintf(texts[count], sizeof texts[count], "%.*s", (int)length, text);
    list[count] = texts[count];
    list[count + 1] = NULL;
    return true;
}

/* A variable cannot be repeated, so it takes commas. */
static bool read_list(const struct arguments *arguments, const char *flag, bool repeats, const char **list,
                      char (*texts)[PATTERN_BYTES_MAX + 1], struct error *error)
{
    const char *text = arguments_text(arguments, flag);
    list[0] = NULL;
    if (arguments_nth(arguments, flag, 0) != NULL) {
        for (size_t i = 0; repeats && (text = arguments_nth(arguments, flag, i)) != NULL; i++) {
            if (!add(flag, text, strlen(text), list, texts, error))
                return false;
        }
        return repeats || add(flag, text, strlen(text), list, texts, error);
    }
    for (; text != NULL; text = strchr(text, ',')) {
        text += strspn(text, ", ");
        if (*text != '\0' && !add(flag, text, strcspn(text, ","), list, texts, error))
            return false;
    }
    return true;
}

static bool check_schema_pattern(const char *pattern, struct error *error)
{
    if (pattern_is_name(pattern))
        return db_check_schema(pattern, error) || error_wrap(error, "--schema");
    return pattern[strspn(pattern, "abcdefghijklmnopqrstuvwxyz0123456789_*")] == '\0' ||
           error_set(error, ERROR_USAGE, "--schema: a pattern is made of a-z, 0-9, _ and *, not \"%s\"",
                     pattern);
}

bool outboxes_read(const struct arguments *arguments, bool takes_patterns, struct db_config *config,
                   struct error *error)
{
    if (!read_list(arguments, "schema", takes_patterns, patterns.schemas, schema_texts, error) ||
        !read_list(arguments, "database", takes_patterns, patterns.databases, database_texts, error))
        return false;
    if (patterns.schemas[0] == NULL)
        return error_set(error, ERROR_USAGE, "OUTBOXD_SCHEMA names no schema");
    for (const char *const *pattern = patterns.schemas; *pattern != NULL; pattern++) {
        if (!check_schema_pattern(*pattern, error))
            return false;
    }
    if (patterns_are_many(&patterns))
        return takes_patterns || error_set(error, ERROR_USAGE,
                                           "this command works on one outbox, so --schema and --database "
                                           "must each be one name, with no *");
    config->schema = patterns.schemas[0];
    config->database = patterns.databases[0];
    if (config->database != NULL || strcmp(config->schema, DB_SCHEMA_DEFAULT) != 0)
        log_set_outbox((struct outbox_name){config->database, config->schema});
    return true;
}

const struct outbox_patterns *outboxes_patterns(void)
{
    return &patterns;
}

struct round {
    const struct arguments *arguments;
    struct outbox_patterns patterns;
    outbox_work *work;
    void *argument;
    int outboxes, failures, findings;
};

static cJSON *find(const struct round *round, const struct db_config *config, bool databases,
                   struct error *error)
{
    if (databases && patterns_name_all_databases(&round->patterns))
        return store_find_databases((struct store){0}, &round->patterns, error);
    struct db *db = db_connect(config, error);
    cJSON *names = db == NULL ? NULL
                   : databases
                       ? store_find_databases(store_on_db(db), &round->patterns, error)
                       : store_find_schemas(store_on_db(db), &round->patterns, config->database, error);
    db_close(db);
    return names;
}

static void count_failure(struct round *round, const struct error *error)
{
    if (error->text[0] != '\0')
        log_error("%s", error->text);
    if (error->kind == ERROR_FINDING)
        round->findings++;
    else
        round->failures++;
}

static bool work_in_database(struct round *round, const char *database, struct error *error)
{
    struct db_config config = *arguments_database(round->arguments);
    config.database = database;
    cJSON *schemas = find(round, &config, false, error);
    const cJSON *schema;
    cJSON_ArrayForEach (schema, schemas) {
        struct error own = {0};
        config.schema = schema->valuestring;
        struct outbox_name before = log_set_outbox((struct outbox_name){database, config.schema});
        round->outboxes++;
        if (!round->work(round->arguments, &config, round->argument, &own))
            count_failure(round, &own);
        fflush(stdout);
        log_set_outbox(before);
    }
    bool found = schemas != NULL;
    cJSON_Delete(schemas);
    return found;
}

static bool work_in_databases(struct round *round, struct error *error)
{
    cJSON *databases = find(round, arguments_database(round->arguments), true, error);
    const cJSON *database;
    cJSON_ArrayForEach (database, databases) {
        struct error own = {0};
        struct outbox_name before = log_set_outbox((struct outbox_name){.database = database->valuestring});
        if (!work_in_database(round, database->valuestring, &own))
            count_failure(round, &own);
        log_set_outbox(before);
    }
    bool found = databases != NULL;
    cJSON_Delete(databases);
    return found;
}

bool outboxes_each(const struct arguments *arguments, bool installs, outbox_work *work, void *argument,
                   struct error *error)
{
    if (!patterns_are_many(&patterns))
        return work(arguments, arguments_database(arguments), argument, error);
    struct round round = {arguments, patterns, work, argument, 0, 0, 0};
    round.patterns.installs = installs;
    if (!(patterns.databases[0] != NULL ? work_in_databases(&round, error)
                                        : work_in_database(&round, NULL, error)))
        return false;
    if (round.failures > 0)
        return error_set(error, ERROR_FAILED,
                         "it failed for %d of the outboxes or databases; the errors above name them",
                         round.failures);
    /* A deployment migrates before its first tenant exists. */
    if (round.outboxes == 0 && installs)
        log_warn("no schema matches --schema and --database, so nothing was done");
    else if (round.outboxes == 0)
        return error_set(error, ERROR_FAILED, "no outbox matches --schema and --database");
    *error = (struct error){.kind = round.findings > 0 ? ERROR_FINDING : ERROR_NONE};
    return round.findings == 0;
}

bool outboxes_print(const struct arguments *arguments, cJSON *result, void (*print)(const cJSON *result))
{
    static bool any;
    if (result != NULL && arguments_switch(arguments, "json")) {
        outbox_name_add_members(log_outbox(), result);
    } else if (result != NULL && log_outbox().schema != NULL) {
        struct buffer name = {0};
        outbox_name_add(log_outbox(), &name);
        printf("%s== %s ==\n", any ? "\n" : "", name.data);
        buffer_free(&name);
        any = true;
    }
    return arguments_print(arguments, result, print);
}
