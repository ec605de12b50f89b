#include "outboxd/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
    struct error fresh = {.kind = kind};
    va_list values;
    va_start(values, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, values);
    va_end(values);
    *error = fresh;
    return false;
}

bool error_wrap(struct error *error, const char *format, ...)
{
    char text[2 * sizeof error->text + 2];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof error->text, format, values);
    va_end(values);
    size_t length = strlen(text);
    snprintf(text + length, sizeof text - length, ": %s", error->text);
    memcpy(error->text, text, sizeof error->text - 1);
    error->text[sizeof error->text - 1] = '\0';
    return false;
}

bool error_is_sqlstate(const struct error *error, const char *sqlstate)
{
    return strcmp(error->sqlstate, sqlstate) == 0;
}
