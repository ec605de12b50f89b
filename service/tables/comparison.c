#include "comparison.h"

#include "outboxd/base/memory.h"
#include "parallel.h"
#include "statement.h"

#include <stdlib.h>

/* A 64-bit hash of the text of these columns. The quick one needs servers of one encoding and byte order. */
static void add_hash(struct buffer *out, const struct pair *pair, const char *columns)
{
    if (pair_agrees_on(pair, "hashing"))
        buffer_printf(out, "hashtextextended(ROW(%s)::text COLLATE \"C\", 0)", columns);
    else
        buffer_printf(
            out, "('x' || left(encode(sha256(convert_to(ROW(%s)::text, 'UTF8')), 'hex'), 16))::bit(64)::int8",
            columns);
}

/* A copy's wider type prints the same value otherwise, as 1.50 and 1.5000, so both are brought to one form.
 */
static void add_value(struct buffer *out, const struct column *column, int side)
{
    const struct type given = type_parse(column->exact), have = type_parse(column->twin->exact);
    const char *name = side == SOURCE ? column->quoted : column->twin->quoted;
    bool differ = !type_equals(&given, &have);
    bool wider = differ && type_holds(&have, &given);
    buffer_add_text(out, out->length > 0 ? ", " : "");
    if (differ && type_is_number(&given) && type_is_number(&have))
        buffer_printf(out, "trim_scale(t.%s::numeric)", name);
    else if (wider && type_is_float(&given) && type_is_float(&have))
        buffer_printf(out, "t.%s::real", name);
    else if (wider && side == SOURCE)
        buffer_printf(out, "t.%s::%s", name, column->twin->exact);
    else
        buffer_printf(out, "t.%s", name);
}

static void write_from(struct comparison *comparison, int side)
{
    const struct pair *pair = comparison->pair;
    struct buffer values = {0}, *from = &comparison->from[side];
    for (const struct column *column = pair->source.columns; column->name != NULL; column++) {
        if (column->wanted != NULL)
            add_value(&values, column, side);
    }
    buffer_add_text(from, "(SELECT ");
    for (size_t i = 0; i < pair->source.key_count; i++)
        buffer_printf(from, "t.%s AS %s, ", comparison->sides[side]->key[i]->quoted,
                      pair->source.key[i]->quoted);
    add_hash(from, pair, values.data);
    buffer_printf(from, " AS " ROW_HASH " FROM %s t)", comparison->sides[side]->name.data);
    buffer_free(&values);
}

void comparison_open(struct comparison *comparison, struct pair *pair)
{
    const struct side *source = &pair->source;
    comparison->pair = comparison->suspects.pair = pair;
    comparison->sides[SOURCE] = source;
    comparison->sides[TARGET] = &pair->target;
    comparison->suspects.rows = comparison->from;
    write_from(comparison, SOURCE);
    write_from(comparison, TARGET);
    pair_add_key(&comparison->key_order, source, "r.");
    for (size_t i = 0; i < source->key_count; i++) {
        buffer_printf(&comparison->key_text, "%sconcat(r.%s)", i > 0 ? ", " : "ARRAY[",
                      source->key[i]->quoted);
        buffer_printf(&comparison->key_bytes, "%spg_column_size(r.%s)", i > 0 ? " + " : "",
                      source->key[i]->quoted);
    }
    buffer_add_text(&comparison->key_text, "]");
    add_hash(&comparison->key_hash, pair, comparison->key_order.data);
}

void comparison_close(struct comparison *comparison)
{
    suspects_free(&comparison->suspects);
    buffer_free(&comparison->from[SOURCE]);
    buffer_free(&comparison->from[TARGET]);
    buffer_free(&comparison->key_hash);
    buffer_free(&comparison->key_order);
    buffer_free(&comparison->key_text);
    buffer_free(&comparison->key_bytes);
}

struct question {
    const struct side *side;
    const char *from;
    const char *settings;
    const char *columns;
    const char *rest;
    struct rows *answer;
};

static bool ask(void *argument, struct error *error)
{
    struct question *question = argument;
    struct buffer sql = {0};
    buffer_printf(&sql, "SELECT %s FROM %s r WHERE %s", question->columns, question->from, question->rest);
    question->answer = statement_run(question->side->db, question->settings, sql.data, NULL, error);
    buffer_free(&sql);
    return question->answer != NULL || error_wrap(error, "cannot read %s in %s", question->side->name.data,
                                                  db_describe(question->side->db));
}

bool comparison_ask(const struct comparison *comparison, struct buffer *columns, const char *rest,
                    struct rows *answers[SIDES], struct error *error)
{
    struct question questions[SIDES];
    struct step steps[SIDES];
    for (int side = 0; side < SIDES; side++) {
        questions[side] = (struct question){comparison->sides[side],
                                            comparison->from[side].data,
                                            comparison->settings,
                                            columns->data,
                                            rest,
                                            NULL};
        steps[side] = (struct step){ask, &questions[side]};
    }
    bool answered = parallel_run(steps, SIDES, error);
    for (int side = 0; side < SIDES; side++)
        answers[side] = questions[side].answer;
    buffer_free(columns);
    return answered;
}

void comparison_free_answers(struct rows *answers[SIDES])
{
    rows_free(answers[SOURCE]);
    rows_free(answers[TARGET]);
}

struct listed {
    const char *key;
    const char *hash;
};

static int compare_listed(const void *a, const void *b)
{
    return strcmp(((const struct listed *)a)->key, ((const struct listed *)b)->key);
}

/* Sorted here, by bytes, and ended by a NULL key. */
static struct listed *sort_list(const struct rows *rows)
{
    size_t count = (size_t)rows_count(rows);
    struct listed *list = memory_zeroed(count + 1, sizeof *list);
    for (int row = 0; row < (int)count; row++)
        list[row] = (struct listed){rows_text(rows, row, 0), rows_text(rows, row, 1)};
    qsort(list, count, sizeof *list, compare_listed);
    return list;
}

bool comparison_list(struct comparison *comparison, const char *within, struct error *error)
{
    struct buffer columns = {0};
    struct rows *answers[SIDES];
    buffer_printf(&columns, "%s::text, r." ROW_HASH, comparison->key_text.data);
    bool fine = comparison_ask(comparison, &columns, within, answers, error);
    if (fine) {
        struct listed *lists[SIDES] = {sort_list(answers[SOURCE]), sort_list(answers[TARGET])};
        const struct listed *own = lists[SOURCE];
        const struct listed *copy = lists[TARGET];
        while (fine && (own->key != NULL || copy->key != NULL)) {
            int order = own->key == NULL ? 1 : copy->key == NULL ? -1 : compare_listed(own, copy);
            if (order != 0 || strcmp(own->hash, copy->hash) != 0)
                fine = suspects_add(&comparison->suspects, order <= 0 ? own->key : copy->key, error);
            own += order <= 0;
            copy += order >= 0;
        }
        free(lists[SOURCE]);
        free(lists[TARGET]);
    }
    comparison_free_answers(answers);
    return fine;
}
