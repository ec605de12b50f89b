#include "outboxd/pg/rows.h"

#include "wire.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* A struct rows is a PGresult under another name, which keeps libpq's header in this folder. */
static const PGresult *result(const struct rows *rows)
{
    return (const PGresult *)rows;
}

int rows_count(const struct rows *rows)
{
    return PQntuples(result(rows));
}

int rows_column(const struct rows *rows, const char *name)
{
    return PQfnumber(result(rows), name);
}

bool rows_is_json(const struct rows *rows, int column)
{
    enum {
        JSON_TYPE = 114,
        JSONB_TYPE = 3802
    };
    Oid type = PQftype(result(rows), column);
    return type == JSON_TYPE || type == JSONB_TYPE;
}

const char *rows_text(const struct rows *rows, int row, int column)
{
    return PQgetisnull(result(rows), row, column) ? NULL : PQgetvalue(result(rows), row, column);
}

size_t rows_length(const struct rows *rows, int row, int column)
{
    return (size_t)PQgetlength(result(rows), row, column);
}

int64_t rows_int(const struct rows *rows, int row, int column)
{
    size_t length = rows_length(rows, row, column);
    if (length == 0)
        return 0;
    const char *bytes = PQgetvalue(result(rows), row, column);
    if (PQfformat(result(rows), column) == 0)
        return strtoll(bytes, NULL, 10);
    uint64_t value = (bytes[0] & 0x80) != 0 ? UINT64_MAX : 0;
    if (length == sizeof value) {
        memcpy(&value, bytes, sizeof value);
        return (int64_t)be64toh(value);
    }
    for (size_t i = 0; i < length; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return (int64_t)value;
}

bool rows_bool(const struct rows *rows, int row, int column)
{
    const char *value = rows_text(rows, row, column);
    return value != NULL && (*value == 't' || *value == 1);
}

int64_t rows_time_us(const struct rows *rows, int row, int column)
{
    int64_t value = rows_int(rows, row, column);
    return value > INT64_MAX - POSTGRES_EPOCH_US ? INT64_MAX : value + POSTGRES_EPOCH_US;
}

cJSON *rows_json(const struct rows *rows, int row, int column)
{
    const char *text = rows_text(rows, row, column);
    /* The binary form of jsonb is a version byte and then its text. */
    return text == NULL ? NULL : cJSON_Parse(text + (*text == 1));
}

void rows_free(struct rows *rows)
{
    PQclear((PGresult *)rows);
}
