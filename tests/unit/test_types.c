#include "../../service/tables/types.h"
#include "outboxd/base/memory.h"
#include "unit.h"

static void test_a_wider_type_holds_the_narrower_and_not_the_reverse(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"bigint", "integer"},
        {"bigint[]", "smallint[]"},
        {"numeric(12,2)", "integer"},
        {"numeric", "numeric(1000,0)"},
        {"numeric(14,6)", "numeric(10,2)"},
        {"numeric(5,0)", "numeric(2,-3)"},
        {"double precision", "real"},
        {"character varying(4)", "character(4)"},
        {"character varying", "character varying(9)"},
        {"text", "public.\"odd(3)\""},
        {"timestamp(0) without time zone", "date"},
        {"timestamp with time zone", "timestamp(3) with time zone"},
        {"time(4) without time zone[]", "time(3) without time zone[]"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        const struct type wide = type_parse(pairs[i][0]), narrow = type_parse(pairs[i][1]);
        if (!type_holds(&wide, &narrow) || type_holds(&narrow, &wide))
            fail_msg("%s and %s", pairs[i][0], pairs[i][1]);
    }
}

static void test_neither_holds_the_other(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"numeric(10,2)", "numeric(10,4)"},
        {"numeric(11,2)", "integer"},
        {"double precision", "bigint"},
        {"character(9)", "character varying(4)"},
        {"timestamp with time zone", "timestamp without time zone"},
        {"integer[]", "integer"},
        {"bit(4)", "bit(3)"},
        {"interval day", "interval hour"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        const struct type a = type_parse(pairs[i][0]), b = type_parse(pairs[i][1]);
        if (type_holds(&a, &b) || type_holds(&b, &a))
            fail_msg("%s and %s", pairs[i][0], pairs[i][1]);
    }
}

static void test_only_input_that_drops_digits_silently_may_round(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"real", "double precision", "rounds"},
        {"double precision", "numeric", "rounds"},
        {"date", "timestamp without time zone", "rounds"},
        {"money", "numeric(10,4)", "rounds"},
        {"integer", "numeric", NULL},
        {"uuid", "text", NULL},
        {"double precision", "real", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct type target = type_parse(cases[i][0]), given = type_parse(cases[i][1]);
        if (type_may_round(&target, &given) != (cases[i][2] != NULL))
            fail_msg("%s from %s", cases[i][0], cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_wider_type_holds_the_narrower_and_not_the_reverse),
        cmocka_unit_test(test_neither_holds_the_other),
        cmocka_unit_test(test_only_input_that_drops_digits_silently_may_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
