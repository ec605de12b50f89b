#include "call.h"

#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"

static void add_array(struct params *params, enum array_type type, struct store_column column)
{
    struct param *array = params_array(params, type);
    for (size_t i = 0; i < column.count; i++) {
        const void *value = (const char *)column.first + i * column.stride;
        if (type == ARRAY_TEXT) {
            const char *text = *(const char *const *)value;
            array_add_bytes(array, text, text != NULL ? strlen(text) : 0);
        } else if (type == ARRAY_UUID || type == ARRAY_BYTEA) {
            array_add_bytes(array, value, column.width);
        } else {
            REQUIRE(column.width == sizeof(int64_t) || column.width == sizeof(int32_t));
            array_add_int(array, column.width == sizeof(int64_t) ? *(const int64_t *)value
                                                                 : *(const int32_t *)value);
        }
    }
}

static void prepare(const char *function, const struct argument *argument, struct buffer *sql,
                    struct params *params)
{
    buffer_printf(sql, "SELECT * FROM " STORE_SCHEMA ".%s(", function);
    for (; argument != NULL && argument->name != NULL; argument++) {
        buffer_printf(sql, "%s\"%s\" => $%d", params->count > 0 ? ", " : "", argument->name,
                      params->count + 1);
        const struct param *filled = argument->data;
        if (argument->kind == ARGUMENT_INT)
            params_int(params, argument->number);
        else if (argument->kind == ARGUMENT_BYTES)
            params_bytes(params, argument->data, (size_t)argument->number);
        else if (argument->kind == ARGUMENT_ARRAY)
            add_array(params, (enum array_type)argument->number, argument->column);
        else if (argument->kind == ARGUMENT_FILLED)
            params_bytes(params, filled->value.data, filled->value.length);
        else
            params_text(params, argument->data);
    }
    buffer_add_text(sql, ")");
}

struct rows *store_call_rows(struct store store, const char *function, const struct argument *arguments,
                             struct error *error)
{
    struct buffer sql = {0};
    struct params params = {0};
    prepare(function, arguments, &sql, &params);
    struct rows *rows = store.async != NULL ? async_db_ask(store.async, sql.data, &params, error)
                                            : db_query(store.db, sql.data, &params, DB_BINARY, error);
    buffer_free(&sql);
    return rows;
}

void store_start(struct async_db *async, const char *function, const struct argument *arguments,
                 async_db_done *done, void *argument)
{
    struct buffer sql = {0};
    struct params params = {0};
    prepare(function, arguments, &sql, &params);
    async_db_call(async, sql.data, &params, done, argument);
    buffer_free(&sql);
}

static bool is_member(const struct member *member)
{
    return member != NULL && (member->number || member->flag || member->text || member->json);
}

static bool fail_missing(const struct member *member, struct error *error)
{
    return error_set(
        error, ERROR_FAILED,
        "a result of the outbox's SQL lacks %s, so its functions are damaged. Run `outboxd migrate`",
        member->name != NULL ? member->name : "its value");
}

static void put_text(struct buffer *out, const char *text, size_t length)
{
    buffer_clear(out);
    buffer_add(out, text, length);
}

bool store_read_json(const cJSON *object, const struct member *member, struct error *error)
{
    for (; is_member(member); member++) {
        const cJSON *item = member->name != NULL ? json_member(object, member->name) : object;
        const char *text = cJSON_GetStringValue(item);
        if (item == NULL && object != NULL && !cJSON_IsNull(object))
            return fail_missing(member, error);
        if (member->number != NULL)
            *member->number = json_to_int(item);
        else if (member->flag != NULL)
            *member->flag = cJSON_IsTrue(item) || cJSON_IsObject(item);
        else if (member->text != NULL)
            put_text(member->text, text, text != NULL ? strlen(text) : 0);
        else
            *member->json = item != NULL ? cJSON_Duplicate(item, true) : cJSON_CreateNull();
    }
    return true;
}

bool store_read(const struct rows *rows, int row, const struct member *member, struct error *error)
{
    if (is_member(member) && (row < 0 || row >= rows_count(rows)))
        return fail_missing(member, error);
    if (is_member(member) && rows_is_json(rows, 0)) {
        cJSON *object = rows_json(rows, row, 0);
        bool whole = store_read_json(object, member, error);
        cJSON_Delete(object);
        return whole;
    }
    for (; is_member(member); member++) {
        int column = member->name != NULL ? rows_column(rows, member->name) : 0;
        if (column < 0)
            return fail_missing(member, error);
        if (member->number != NULL)
            *member->number = rows_int(rows, row, column);
        else if (member->flag != NULL)
            *member->flag = rows_bool(rows, row, column);
        else if (member->text != NULL)
            put_text(member->text, rows_text(rows, row, column), rows_length(rows, row, column));
        else if ((*member->json = rows_json(rows, row, column)) == NULL)
            *member->json = cJSON_CreateNull();
    }
    return true;
}

bool store_call(struct store store, const char *function, const struct argument *arguments,
                const struct member *members, struct error *error)
{
    struct rows *rows = store_call_rows(store, function, arguments, error);
    bool succeeded =
        rows != NULL && (store_read(rows, 0, members, error) || error_wrap(error, "%s", function));
    rows_free(rows);
    return succeeded;
}

cJSON *store_call_json(struct store store, const char *function, const struct argument *arguments,
                       struct error *error)
{
    return db_take_json(store_call_rows(store, function, arguments, error));
}
