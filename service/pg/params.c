#include "outboxd/pg/params.h"

#include "outboxd/base/memory.h"
#include "wire.h"

#include <endian.h>
#include <inttypes.h>

/* An array's binary form starts with five 32-bit words. */
enum {
    WORD_DIMENSIONS,
    WORD_HAS_NULL,
    WORD_TYPE,
    WORD_COUNT,
    WORD_LOWER_BOUND,
    HEADER_WORDS,
};

static struct param *add(struct params *params)
{
    REQUIRE(params->count < PARAMS_MAX);
    struct param *param = &params->item[params->count++];
    *param = (struct param){0};
    return param;
}

void params_text(struct params *params, const char *text)
{
    struct param *param = add(params);
    param->null = text == NULL;
    if (text != NULL)
        buffer_add_text(&param->value, text);
}

void params_int(struct params *params, int64_t value)
{
    buffer_printf(&add(params)->value, "%" PRId64, value);
}

void params_bool(struct params *params, bool value)
{
    params_text(params, value ? "t" : "f");
}

void params_bytes(struct params *params, const void *bytes, size_t length)
{
    struct param *param = add(params);
    param->binary = true;
    buffer_add(&param->value, bytes, length);
}

void params_free(struct params *params)
{
    for (int i = 0; i < params->count; i++)
        buffer_free(&params->item[i].value);
    params->count = 0;
}

static uint32_t get_word(const struct param *array, size_t index)
{
    uint32_t word;
    memcpy(&word, array->value.data + index * sizeof word, sizeof word);
    return be32toh(word);
}

static void set_word(struct param *array, size_t index, uint32_t value)
{
    uint32_t word = htobe32(value);
    memcpy(array->value.data + index * sizeof word, &word, sizeof word);
}

struct param *params_array(struct params *params, enum array_type type)
{
    static const uint32_t header[HEADER_WORDS];
    params_bytes(params, header, sizeof header);
    struct param *array = &params->item[params->count - 1];
    set_word(array, WORD_DIMENSIONS, 1);
    set_word(array, WORD_TYPE, type);
    set_word(array, WORD_LOWER_BOUND, 1);
    return array;
}

void array_add_bytes(struct param *array, const void *bytes, size_t length)
{
    REQUIRE(length <= INT32_MAX);
    uint32_t prefix = htobe32(bytes == NULL ? UINT32_MAX : (uint32_t)length);
    buffer_add(&array->value, &prefix, sizeof prefix);
    if (bytes == NULL)
        set_word(array, WORD_HAS_NULL, 1);
    else
        buffer_add(&array->value, bytes, length);
    set_word(array, WORD_COUNT, get_word(array, WORD_COUNT) + 1);
}

void array_add_int(struct param *array, int64_t value)
{
    uint32_t type = get_word(array, WORD_TYPE);
    size_t width = type == ARRAY_INT2 ? 2 : type == ARRAY_INT4 ? 4 : 8;
    uint64_t big = htobe64((uint64_t)(type == ARRAY_TIMESTAMPTZ ? value - POSTGRES_EPOCH_US : value));
    array_add_bytes(array, (const char *)&big + sizeof big - width, width);
}
