/* The JSON scanner, compared with cJSON on random documents, and against their damaged forms. */
#include "outboxd/base/memory.h"
#include "outboxd/format/slice.h"

#include <cjson/cJSON.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static uint64_t seed = 1;

static size_t pick(size_t count)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % count;
}

static void add_string(struct buffer *out)
{
    static const char *const pieces[] = {
        "a", ",",   ":",   "]",   "{",       "\\\"",    "\\\\",    " ",
        "é", "\\n", "\\/", "\\t", "\\u0001", "\\u00e9", "\\u20ac", "\\ud83d\\ude00"};
    buffer_add_text(out, "\"");
    for (size_t count = pick(6); count > 0; count--)
        buffer_add_text(out, pieces[pick(COUNT_OF(pieces))]);
    buffer_add_text(out, "\"");
}

static void add_document(struct buffer *out, int depth)
{
    static const char *const scalars[] = {"null", "true", "-0", "1.10", "9007199254740993"};
    size_t kind = pick(depth > 0 ? 4 : 2);
    buffer_add_text(out, pick(4) == 0 ? " " : "");
    if (kind == 0) {
        buffer_add_text(out, scalars[pick(COUNT_OF(scalars))]);
    } else if (kind == 1) {
        add_string(out);
    } else {
        buffer_add_text(out, kind == 2 ? "[" : "{");
        for (size_t count = pick(4); count > 0; count--) {
            if (kind == 3) {
                add_string(out);
                buffer_add_text(out, ":");
            }
            add_document(out, depth - 1);
            buffer_add_text(out, count > 1 ? "," : "");
        }
        buffer_add_text(out, kind == 2 ? "]" : "}");
    }
    buffer_add_text(out, pick(4) == 0 ? "\n" : "");
}

static struct slice whole(const char *text)
{
    return (struct slice){text, text + strlen(text)};
}

static void assert_string(struct slice slice, const char *expected)
{
    struct buffer text = {0};
    assert_true(slice_add_string(&text, slice));
    assert_string_equal(buffer_text(&text), expected);
    buffer_free(&text);
}

static void assert_same(struct slice slice, const cJSON *item)
{
    struct slice inside;
    struct slice name;
    struct slice value;
    struct slice *named = cJSON_IsObject(item) ? &name : NULL;
    assert_int_equal(slice_is(slice, "null"), cJSON_IsNull(item));
    assert_int_equal(slice_enter(slice, named != NULL ? '{' : '[', &inside),
                     named != NULL || cJSON_IsArray(item));
    if (cJSON_IsString(item))
        assert_string(slice, item->valuestring);
    if (named == NULL && !cJSON_IsArray(item))
        return;
    for (const cJSON *child = item->child; child != NULL; child = child->next) {
        assert_int_equal(slice_next(&inside, named, &value), SLICE_ITEM);
        if (named != NULL)
            assert_string(name, child->string);
        assert_same(value, child);
    }
    assert_int_equal(slice_next(&inside, named, &value), SLICE_END);
}

static void it_finds_the_parts_that_cjson_finds(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int round = 0; round < 20000; round++) {
        buffer_clear(&text);
        add_document(&text, 4);
        cJSON *parsed = cJSON_Parse(text.data);
        assert_non_null(parsed);
        assert_same(whole(text.data), parsed);
        cJSON_Delete(parsed);
    }
    buffer_free(&text);
}

/* In a block of its exact size, so that the sanitizer sees any read past the end. */
static void damaged_text_is_never_read_outside_its_slice(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int round = 0; round < 20000; round++) {
        buffer_clear(&text);
        add_document(&text, 3);
        size_t length = text.length;
        char *block = memory_zeroed(length, 1);
        memcpy(block, text.data, length);
        block[pick(length)] = "\"\\[]{},:u"[pick(10)];
        struct slice all = {block, block + length};
        struct slice inside;
        struct slice name;
        struct slice value;
        slice_add_value(&text, all, true);
        for (bool open = slice_enter(all, '{', &inside);
             open && slice_next(&inside, &name, &value) == SLICE_ITEM;)
            assert_true(all.start < value.start && value.start < value.end && value.end < all.end);
        free(block);
    }
    buffer_free(&text);
}

static void values_become_what_postgresql_reads(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" 1.10 ", "1.10"},
        {"[[1,null], [\"NULL\",\"a\\\"\\\\\"]]", "{{\"1\",NULL},{\"NULL\",\"a\\\"\\\\\"}}"},
        {"\"[0:0]={1}\"", "[0:0]={1}"},
        {"[]", "{}"},
        {"[[[[[[[1]]]]]]]", NULL},
        {"[1,,2]", NULL},
        {"\"\\u0000\"", NULL},
        {"\"\\\\u0000\"", "\\u0000"},
        {"\"a\\u00zzb\"", NULL},
        {"\"\\n\" \"\"", NULL},
        {"\"\\ud800\"", NULL},
        {"\"\\x\"", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text = {0};
        assert_int_equal(slice_add_value(&text, whole(cases[i][0]), true), cases[i][1] != NULL);
        if (cases[i][1] != NULL)
            assert_string_equal(buffer_text(&text), cases[i][1]);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_the_parts_that_cjson_finds),
        cmocka_unit_test(damaged_text_is_never_read_outside_its_slice),
        cmocka_unit_test(values_become_what_postgresql_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
