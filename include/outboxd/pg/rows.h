/* The result of one SQL statement. Pointers into it last until rows_free. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rows;

int rows_count(const struct rows *rows);
/* The column of that name, or -1. */
int rows_column(const struct rows *rows, const char *name);
bool rows_is_json(const struct rows *rows, int column);

/* The bytes of a value, followed by a NUL; NULL for NULL. In a binary result, that is the raw
 * value of text, json, bytea and uuid. */
const char *rows_text(const struct rows *rows, int row, int column);
size_t rows_length(const struct rows *rows, int row, int column);
/* An integer. 0 for NULL. */
int64_t rows_int(const struct rows *rows, int row, int column);
bool rows_bool(const struct rows *rows, int row, int column);
/* A timestamptz of a binary result, in microseconds since 1970. */
int64_t rows_time_us(const struct rows *rows, int row, int column);
/* A json value, parsed; the caller frees it. NULL for NULL. */
cJSON *rows_json(const struct rows *rows, int row, int column);

/* Takes NULL too. */
void rows_free(struct rows *rows);
