#include "outboxd/base/json.h"

#include "outboxd/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

const cJSON *json_member(const cJSON *object, const char *name)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : NULL;
}

int64_t json_to_int(const cJSON *item)
{
    if (cJSON_IsRaw(item)) /* from json_add_int */
        return strtoll(item->valuestring, NULL, 10);
    if (!cJSON_IsNumber(item))
        return 0;
    if (item->valuedouble >= 9.2e18)
        return INT64_MAX;
    return item->valuedouble > -9.2e18 ? (int64_t)item->valuedouble : INT64_MIN;
}

int64_t json_int(const cJSON *object, const char *name)
{
    return json_to_int(json_member(object, name));
}

const char *json_text(const cJSON *object, const char *name)
{
    return cJSON_GetStringValue(json_member(object, name));
}

bool json_bool(const cJSON *object, const char *name)
{
    return cJSON_IsTrue(json_member(object, name));
}

void json_add_int(cJSON *object, const char *name, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    cJSON_AddRawToObject(object, name, digits);
}

void json_add_text(cJSON *object, const char *name, const char *text)
{
    if (text == NULL)
        cJSON_AddNullToObject(object, name);
    else
        cJSON_AddStringToObject(object, name, text);
}

void json_print_line(cJSON *item)
{
    char *text = cJSON_PrintUnformatted(item);
    REQUIRE(text != NULL);
    puts(text);
    cJSON_free(text);
    cJSON_Delete(item);
}
