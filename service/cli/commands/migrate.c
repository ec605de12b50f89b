#include "../outboxes.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/store/schema.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    REPEATS_MAX = 64
};

struct assignments {
    struct schema_pair item[REPEATS_MAX];
    char *text[REPEATS_MAX];
    size_t count;
};

/* A role's name may hold an =, and so may a setting's value; the other half never does. */
static bool read_assignments(const struct arguments *arguments, const char *flag, const char *form,
                             char *(*find)(const char *, int), struct assignments *list, struct error *error)
{
    for (const char *given; (given = arguments_nth(arguments, flag, list->count)) != NULL;) {
        if (list->count == REPEATS_MAX)
            return error_set(error, ERROR_USAGE, "--%s can be given at most %d times", flag, REPEATS_MAX);
        if (strchr(given, '=') == NULL)
            return error_set(error, ERROR_USAGE, "--%s must be %s, not \"%.80s\"", flag, form, given);
        char *text = list->text[list->count] = memory_copy_text(given);
        char *equals = find(text, '=');
        *equals = '\0';
        list->item[list->count++] = (struct schema_pair){text, equals + 1};
    }
    return true;
}

static bool print(const struct arguments *arguments, struct schema_plan *plan, struct error *error)
{
    int64_t from = 0;
    if (patterns_are_many(outboxes_patterns()))
        return error_set(error, ERROR_USAGE,
                         "--print writes the script of one outbox, so it takes no patterns");
    if (!arguments_number(arguments, "from", 0, schema_version(), &from, error))
        return false;
    if (from > 0 && plan->lanes > 0)
        return error_set(error, ERROR_USAGE,
                         "--lanes cannot go with --from: the lane count is fixed at installation");
    struct buffer sql = {0};
    (arguments_switch(arguments, "no-transaction") ? schema_print_statement : schema_print)(plan, (int)from,
                                                                                            &sql);
    bool written =
        fputs(buffer_text(&sql), stdout) >= 0 || error_set(error, ERROR_FAILED, "cannot write the SQL: %m");
    buffer_free(&sql);
    return written;
}

static bool migrate(const struct arguments *arguments, const struct db_config *database, void *plan,
                    struct error *error)
{
    int from = 0;
    struct db *db = db_connect(database, error);
    bool migrated = db != NULL && schema_migrate(db, plan, &from, error);
    db_close(db);
    if (!migrated) {
        if (error_is_sqlstate(error, "42704")) /* --grant or --revoke named a role that does not exist */
            error->kind = ERROR_USAGE;
        return false;
    }
    int version = MAX_OF(from, schema_version());
    struct buffer name = {0};
    outbox_name_add(log_outbox(), &name);
    buffer_add_text(&name, name.length > 0 ? ": " : "");
    if (arguments_switch(arguments, "json")) {
        cJSON *result = cJSON_CreateObject();
        json_add_int(result, "from", from);
        json_add_int(result, "version", version);
        outbox_name_add_members(log_outbox(), result);
        json_print_line(result);
    } else if (from == 0) {
        printf("%sInstalled the outbox schema, version %d.\n", buffer_text(&name), version);
    } else if (from < version) {
        printf("%sUpgraded the outbox schema from version %d to %d.\n", buffer_text(&name), from, version);
    } else {
        printf("%sThe outbox schema is up to date, at version %d.\n", buffer_text(&name), version);
    }
    buffer_free(&name);
    return true;
}

static bool apply(const struct arguments *arguments, struct schema_plan *plan, struct error *error)
{
    if (arguments_given(arguments, "from"))
        return error_set(error, ERROR_USAGE,
                         "--from goes with --print; otherwise the database says where it is");
    if (arguments_given(arguments, "no-transaction"))
        return error_set(error, ERROR_USAGE, "--no-transaction goes with --print");
    return outboxes_each(arguments, true, migrate, plan, error);
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct assignments settings = {0};
    struct assignments grants = {0};
    struct assignments revoked = {0};
    int64_t lanes = 0;
    bool succeeded = arguments_number(arguments, "lanes", 1, TOPOLOGY_LANES_MAX, &lanes, error) &&
                     read_assignments(arguments, "set", "NAME=VALUE", strchr, &settings, error) &&
                     read_assignments(arguments, "grant", "ROLE=LEVEL", strrchr, &grants, error) &&
                     read_assignments(arguments, "revoke", "ROLE=LEVEL", strrchr, &revoked, error);
    struct schema_plan plan = {
        .lanes = (int)lanes,
        .settings = settings.item,
        .setting_count = settings.count,
        .grants = grants.item,
        .grant_count = grants.count,
        .revocations = revoked.item,
        .revocation_count = revoked.count,
        .schema = arguments_database(arguments)->schema,
    };
    succeeded = succeeded && (arguments_switch(arguments, "print") ? print : apply)(arguments, &plan, error);
    for (size_t i = 0; i < REPEATS_MAX; i++) {
        free(settings.text[i]);
        free(grants.text[i]);
        free(revoked.text[i]);
    }
    return succeeded;
}

const struct command command_migrate = {
    .name = "migrate",
    .summary = "Install or upgrade the outbox schema",
    .details =
        "It also puts back damaged functions and views, and revokes privileges that no level gives.\n"
        "It is safe to repeat, and to run twice at once. It waits at most a second for a lock on a table.",
    .examples = "outboxd migrate\n"
                "outboxd migrate --grant app=writer --grant relay=publisher --set retention=30d\n"
                "outboxd migrate --schema 'tenant_*'\n"
                "outboxd migrate --print > V1__outbox.sql",
    .uses = USES_DATABASE | USES_PATTERNS | USES_JSON,
    .flags =
        (const struct flag[]){
            {"set", "NAME=VALUE", NULL, "Change a shared setting", FLAG_REPEATS},
            {"grant", "ROLE=LEVEL", NULL, "Make a role a writer, publisher, operator or consumer",
             FLAG_REPEATS},
            {"revoke", "ROLE=LEVEL", NULL, "Take a level from a role for good", FLAG_REPEATS},
            {"lanes", "N", NULL, "The number of lanes, 16 unless given; fixed at installation", 0},
            {"print", NULL, NULL, "Write the SQL instead of running it; needs no database", 0},
            {"from", "N", NULL, "With --print: the schema version that the database has now", 0},
            {"no-transaction", NULL, NULL,
             "With --print: one statement, for a tool that has its own transaction", 0},
            {0},
        },
    .run = run,
};
