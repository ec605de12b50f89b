/* Fuzzes what capture makes of a source's bytes: the decoder, and each value that it yields as each kind of
 * type. */
#include "outboxd/capture/pgoutput.h"

#include "outboxd/base/memory.h"
#include "outboxd/capture/cell.h"

#include <cjson/cJSON.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_string(const char *text, size_t length)
{
    struct buffer out = {0};
    cell_add_string(&out, text, length);
    cJSON *parsed = cJSON_ParseWithOpts(out.data, NULL, true);
    REQUIRE(cJSON_IsString(parsed) && strlen(parsed->valuestring) == length &&
            memcmp(parsed->valuestring, text, length) == 0);
    cJSON_Delete(parsed);
    buffer_free(&out);
}

static void check_value(const char *text, size_t length)
{
    struct buffer out = {0};
    check_string(text, length);
    for (const char *form = "tbifnszjpvc"; *form != '\0'; form++) {
        struct cell_type type = {(enum form) * form, false};
        cell_add(&out, type, text, length);
        cell_add(&out, (struct cell_type){type.form, true}, text, length);
        cell_is_json_null(type, text, length);
        buffer_clear(&out);
        cell_add_key_part(&out, type, text, length);
        REQUIRE(out.length <= length);
        cell_fit_id(&out);
        REQUIRE(out.length > 0 && out.length <= 255);
    }
    buffer_free(&out);
}

static void check_tuple(const struct tuple *tuple, const char *bytes, size_t size)
{
    for (const struct value *value = tuple->values; value < tuple->values + tuple->count; value++) {
        REQUIRE(value->text >= bytes && value->text + value->length <= bytes + size);
        check_value(value->text, value->length);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct pgoutput message;
    const char *bytes = (const char *)data;
    struct error error = {0};
    if (memchr(bytes, '\0', size) == NULL)
        check_value(bytes, size);
    if (!pgoutput_decode(bytes, size, &message, &error)) {
        REQUIRE(error.kind == ERROR_FAILED);
        return 0;
    }
    if (message.kind == PGOUTPUT_INSERT || message.kind == PGOUTPUT_UPDATE ||
        message.kind == PGOUTPUT_DELETE) {
        check_tuple(&message.old, bytes, size);
        check_tuple(&message.new, bytes, size);
    }
    for (size_t i = 0; message.kind == PGOUTPUT_RELATION && i < message.count; i++)
        check_string(message.columns[i].name, strlen(message.columns[i].name));
    for (size_t i = 0; message.kind == PGOUTPUT_TRUNCATE && i < message.count; i++)
        pgoutput_truncated(&message, i);
    if (message.kind == PGOUTPUT_TYPE)
        REQUIRE(strlen(message.type_schema) + strlen(message.type) + 7 == size);
    /* No message is the beginning of another. */
    REQUIRE(!pgoutput_decode(bytes, size - 1, &message, &error));
    return 0;
}
