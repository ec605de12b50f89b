#include "outboxd/base/json.h"
#include "outboxd/cli/command.h"
#include "outboxd/store/operate.h"
#include "outboxd/store/schema.h"

#include <stdio.h>

static void print(const struct rows *rows, bool one, bool as_json)
{
    cJSON *object = cJSON_CreateObject();
    for (int i = 0; i < rows_count(rows); i++) {
        const char *name = rows_text(rows, i, 0);
        const char *value = rows_text(rows, i, 1) != NULL ? rows_text(rows, i, 1) : "";
        if (as_json)
            json_add_text(object, name, value);
        else if (one)
            puts(value);
        else
            printf("%-16s %-38s %s\n", name, value, rows_text(rows, i, 2));
    }
    if (as_json)
        json_print_line(object);
    else
        cJSON_Delete(object);
}

static bool configure(struct db *db, const struct arguments *arguments, struct error *error)
{
    const char *name = arguments_operand(arguments, 0);
    const char *value = arguments_operand(arguments, 1);
    bool reset = arguments_switch(arguments, "reset");
    if (reset && (name == NULL || value != NULL))
        return error_set(error, ERROR_USAGE, "--reset takes a NAME and no VALUE");
    if ((value != NULL || reset) && !store_configure(store_on_db(db), name, value, error))
        return false;
    struct rows *rows = store_config(db, name, error);
    if (rows == NULL)
        return false;
    bool known = rows_count(rows) > 0;
    if (known)
        print(rows, name != NULL, arguments_switch(arguments, "json"));
    rows_free(rows);
    return known || error_set(error, ERROR_USAGE,
                              "no shared setting is named %.80s; `outboxd config` lists them", name);
}

static bool run(const struct arguments *arguments, struct error *error)
{
    struct db *db = schema_connect(arguments_database(arguments), error);
    bool succeeded = db != NULL && configure(db, arguments, error);
    db_close(db);
    return succeeded;
}

const struct command command_config = {
    .name = "config",
    .operands = "[NAME [VALUE]]",
    .operands_most = 2,
    .summary = "Show or change the shared settings",
    .details = "They are stored in the database, and running publishers pick up a change.",
    .examples = "outboxd config\n"
                "outboxd config retention 30d\n"
                "outboxd config subject 'shop.{aggregate_type}.{aggregate_id}'",
    .uses = USES_DATABASE | USES_JSON,
    .flags = (const struct flag[]){{"reset", NULL, NULL, "Give NAME its default again", 0}, {0}},
    .run = run,
};
