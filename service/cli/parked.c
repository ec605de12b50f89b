#include "parked.h"

#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/text.h"
#include "outboxd/store/operate.h"
#include "outboxd/store/schema.h"

#include <stdio.h>

/* Writes the operands as an array literal, and nothing for --all. */
static bool read_ids(const struct arguments *arguments, struct buffer *ids, struct error *error)
{
    bool all = arguments_switch(arguments, "all");
    if (all == (arguments_operand(arguments, 0) != NULL))
        return error_set(error, ERROR_USAGE,
                         "give either EVENT_IDs or --all; `outboxd status` lists parked events");
    const char *text;
    for (size_t i = 0; (text = arguments_operand(arguments, i)) != NULL; i++) {
        uint8_t id[UUID_BYTES];
        if (!text_parse_uuid(text, strlen(text), id))
            return error_set(error, ERROR_USAGE, "EVENT_ID must be a UUID, not \"%.80s\"", text);
        buffer_printf(ids, "%c%s", i == 0 ? '{' : ',', text);
    }
    if (!all)
        buffer_add_text(ids, "}");
    return true;
}

static bool report(const struct rows *rows, bool skips, bool as_json, struct error *error)
{
    const char *done = skips ? "skipped" : "retried";
    int changed = 0;
    for (int i = 0; i < rows_count(rows); i++) {
        if (rows_bool(rows, i, 1))
            changed++;
        else
            log_warn("event %s %s", rows_text(rows, i, 0),
                     skips ? "is neither parked nor pending" : "is not parked");
    }
    if (as_json) {
        cJSON *result = cJSON_CreateObject();
        json_add_int(result, done, changed);
        json_add_int(result, "unchanged", rows_count(rows) - changed);
        json_print_line(result);
    } else {
        printf("%d event%s %s.\n", changed, changed == 1 ? "" : "s", done);
    }
    *error = (struct error){.kind = ERROR_FINDING};
    return changed == rows_count(rows);
}

bool parked_resolve(const struct arguments *arguments, const char *reason, bool marker, struct error *error)
{
    struct buffer ids = {0};
    struct db *db =
        read_ids(arguments, &ids, error) ? schema_connect(arguments_database(arguments), error) : NULL;
    struct rows *rows = db != NULL ? store_retry_or_skip(db, ids.data, reason, marker, error) : NULL;
    if (rows == NULL && error_is_sqlstate(error, "P0002")) /* no such event */
        error->kind = ERROR_USAGE;
    bool succeeded = rows != NULL && report(rows, reason != NULL, arguments_switch(arguments, "json"), error);
    rows_free(rows);
    db_close(db);
    buffer_free(&ids);
    return succeeded;
}
