/* Keeps a copy's columns fit for its table's. It changes only a copy that the mirror created, and only so
 * that no value is lost: by adding, renaming and widening. Anything else is a statement for the user to run.
 */
#include "../statement.h"
#include "outboxd/base/json.h"
#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "session.h"

#include <inttypes.h>
#include <stdio.h>

/* A change of type rewrites the copy. Until it has its lock, all readers of the copy queue behind it. */
#define FOR_ALTERING "SET LOCAL lock_timeout = '2s';"

static bool is_created(const struct pair *pair)
{
    return json_bool(pair->state, "created");
}

static void add_wanted_name(struct buffer *sql, const struct column *column)
{
    if (column->wanted == column->name)
        buffer_add_text(sql, column->quoted);
    else
        statement_add_quoted(sql, column->wanted, '"');
}

/* The default is what the table's older rows have, so it is right for those in the copy, and for the events
 * from before the column that are still to come. Later events all give a value. */
void follow_add_column(struct buffer *sql, const struct column *column)
{
    add_wanted_name(sql, column);
    buffer_printf(sql, " %s", column->declared);
    if (column->missing != NULL)
        buffer_printf(sql, " DEFAULT %s", column->missing);
}

static void begin_statement(struct buffer *sql, const struct pair *pair)
{
    buffer_printf(sql, "%sALTER TABLE %s ", sql->length > 0 ? "; " : "", pair->target.name.data);
}

void follow_add_retype(struct buffer *sql, const struct pair *pair, const struct column *own,
                       const char *type)
{
    const struct type have = type_parse(own->exact), given = type_parse(type);
    begin_statement(sql, pair);
    bool converts = !type_holds(&given, &have) && !type_is_akin(&given, &have);
    /* PostgreSQL would refuse to convert the default that follow_add_column gave it. */
    if (converts && is_created(pair) && !own->plain)
        buffer_printf(sql, "ALTER COLUMN %s DROP DEFAULT, ", own->quoted);
    buffer_printf(sql, "ALTER COLUMN %s TYPE %s", own->quoted, type);
    if (converts)
        buffer_printf(sql, " USING %s::text::%s", own->quoted, type);
}

bool follow_refuse_type(const struct pair *pair, const struct column *own, const char *why,
                        struct error *error)
{
    const struct type have = type_parse(own->exact);
    const struct type given = type_parse(own->twin->exact);
    struct buffer sql = {0};
    /* If it holds the table's present type, the value is from a time when that was wider. */
    follow_add_retype(&sql, pair, own,
                      type_is_akin(&have, &given) && type_holds(&have, &given) ? own->type
                                                                               : own->twin->declared);
    error_set(error, ERROR_FAILED, "column %s of %s has the type %s, and %s. There, run: %s", own->quoted,
              pair->title.data, own->declared, why, sql.data);
    buffer_free(&sql);
    return false;
}

/* Adds the statement for a type that holds both the column's values and those of `given`, which is akin. */
static void add_widening(struct buffer *sql, const struct pair *pair, const struct column *own,
                         const struct type *given)
{
    const struct type have = type_parse(own->exact);
    char type[sizeof have.base + 4];
    if (strcmp(have.base, given->base) == 0)
        snprintf(type, sizeof type, "%s", own->type);
    else
        snprintf(type, sizeof type, "%s%s", type_widest(&have, given), have.array ? "[]" : "");
    if (strcmp(type, own->exact) != 0)
        follow_add_retype(sql, pair, own, type);
}

static bool fit_type(struct buffer *sql, const struct pair *pair, const struct column *column,
                     struct error *error)
{
    const struct column *own = column->twin;
    const struct type have = type_parse(own->exact), given = type_parse(column->exact);
    bool akin = type_is_akin(&have, &given);
    if (own->generated || (akin && type_holds(&have, &given)))
        return true;
    if (!is_created(pair))
        return !type_may_round(&have, &given) ||
               follow_refuse_type(pair, own, "would round, cut or rewrite the table's values", error);
    if (type_holds(&given, &have))
        follow_add_retype(sql, pair, own, column->exact);
    else if (akin)
        add_widening(sql, pair, own, &given);
    else
        return follow_refuse_type(pair, own, "the table's is of another kind now", error);
    return true;
}

static void add_rename(struct buffer *sql, const struct pair *pair, const char *quoted, const char *name)
{
    begin_statement(sql, pair);
    buffer_printf(sql, "RENAME COLUMN %s TO ", quoted);
    statement_add_quoted(sql, name, '"');
}

/* A name that no other column has, for one whose own name is needed. */
static void name_aside(const struct column *own, char name[64])
{
    size_t length = MIN_OF(strlen(own->name), 50);
    while (!text_is_utf8(own->name, length))
        length--;
    snprintf(name, 64, "%.*s_old%" PRId64, (int)length, own->name, own->number);
}

/* The copy's column that has the name which this one of the table is to get, or NULL. */
static const struct column *find_occupant(const struct pair *pair, const struct column *column)
{
    bool needs_name = column->wanted != NULL && (column->twin == NULL || columns_needs_rename(column));
    return needs_name ? pair_column(&pair->target, column->wanted) : NULL;
}

static bool is_occupant(const struct pair *pair, const struct column *own)
{
    const struct column *column = pair->source.columns;
    while (column->name != NULL && find_occupant(pair, column) != own)
        column++;
    return column->name != NULL;
}

/* Columns whose names are needed first go aside, so that even two can swap theirs. Returns false if one of
 * those is the user's own. */
static bool fit_names(struct buffer *sql, const struct pair *pair)
{
    char aside[64];
    bool all_ours = true;
    for (const struct column *column = pair->source.columns; column->name != NULL; column++) {
        const struct column *occupant = find_occupant(pair, column);
        if (occupant != NULL) {
            name_aside(occupant, aside);
            add_rename(sql, pair, occupant->quoted, aside);
            all_ours = all_ours && occupant->binding != NULL;
        }
    }
    for (const struct column *column = pair->source.columns; column->name != NULL; column++) {
        if (column->wanted == NULL || (column->twin != NULL && !columns_needs_rename(column)))
            continue;
        begin_statement(sql, pair);
        if (column->twin == NULL) {
            buffer_add_text(sql, "ADD COLUMN ");
            follow_add_column(sql, column);
            continue;
        }
        buffer_add_text(sql, "RENAME COLUMN ");
        name_aside(column->twin, aside);
        if (is_occupant(pair, column->twin))
            statement_add_quoted(sql, aside, '"');
        else
            buffer_add_text(sql, column->twin->quoted);
        buffer_add_text(sql, " TO ");
        add_wanted_name(sql, column);
    }
    return all_ours;
}

static bool doubt_column(const struct copy *copy, const struct column *own, const char *what,
                         struct error *error)
{
    struct buffer reason = {0};
    buffer_printf(&reason, "column %s of the copy %s", own->quoted, what);
    bool done = report_doubt(copy, reason.data, NULL, NULL, error);
    buffer_free(&reason);
    return done;
}

/* Doubts go first, since a stored binding no longer shows that it has changed. */
static bool bind(struct copy *copy, struct error *error)
{
    struct pair *pair = &copy->pair;
    columns_match(pair);
    for (const struct column *own = pair->target.columns; own->name != NULL; own++) {
        if (own->binding != NULL && !json_bool(own->binding, "left") && columns_is_left_behind(pair, own) &&
            !doubt_column(
                copy, own,
                "keeps its values, although the table has dropped or withholds it; drop or ignore it", error))
            return false;
        if (columns_is_back(own) && !doubt_column(copy, own, "has missed the changes of some time", error))
            return false;
    }
    for (const struct column *column = pair->source.columns; column->name != NULL; column++) {
        if (column->wanted != NULL && columns_was_ignored(pair, column) &&
            !doubt_column(copy, column, "has missed the changes of some time", error))
            return false;
    }
    cJSON *bindings = columns_bindings(pair);
    char *text = cJSON_PrintUnformatted(bindings);
    cJSON *printed = cJSON_Parse(text);
    struct params params = {0};
    params_text(&params, text);
    bool fine = cJSON_Compare(printed, json_member(pair->state, "columns"), true) ||
                state_update(copy, "columns = $1", &params, error);
    params_free(&params);
    cJSON_free(text);
    cJSON_Delete(printed);
    cJSON_Delete(bindings);
    return fine;
}

static bool alter(struct copy *copy, const char *sql, struct error *error)
{
    struct pair *pair = &copy->pair;
    struct db *db = pair->target.db;
    db_set_timeout(db, WHOLE_TABLE_MS);
    bool done =
        statement_end(db, statement_begin(db, FOR_ALTERING, error) && db_script(db, sql, error), error);
    db_set_timeout(db, pair->options->target.timeout_ms);
    if (!done)
        return error_wrap(error, "cannot follow %s by running %s", pair->aggregate_type.data, sql);
    log_info("%s has changed, so the mirror ran %s", pair->aggregate_type.data, sql);
    return pair_describe_target(pair, error) && bind(copy, error);
}

/* 0.1.0 did not record whether it made a copy. One counts as its work if nothing in it shows another hand. */
static bool adopt(struct copy *copy, struct error *error)
{
    struct pair *pair = &copy->pair;
    bool created = true, complete = true;
    columns_match(pair);
    for (const struct column *own = pair->target.columns; own->name != NULL; own++) {
        const struct type have = type_parse(own->exact);
        const struct type given = type_parse(own->twin != NULL ? own->twin->exact : own->exact);
        created = created && own->plain && !own->identity && type_is_akin(&have, &given);
    }
    for (const struct column *column = pair->source.columns; column->name != NULL; column++)
        complete = complete && (column->wanted == NULL || column->twin != NULL);
    if (!complete &&
        !report_doubt(copy,
                      "the table's columns have changed since 0.1.0 wrote to the copy, and could "
                      "only be matched by name",
                      NULL, NULL, error))
        return false;
    struct params params = {0};
    params_bool(&params, created);
    return state_update(copy, "created = $1", &params, error);
}

bool follow_table(struct copy *copy, struct error *error)
{
    struct pair *pair = &copy->pair;
    struct buffer sql = {0};
    if ((!cJSON_IsBool(json_member(pair->state, "created")) && !adopt(copy, error)) || !bind(copy, error))
        return false;
    bool may_alter = fit_names(&sql, pair) && is_created(pair);
    bool fine = true;
    if (sql.length > 0 && may_alter)
        fine = alter(copy, sql.data, error);
    else if (sql.length > 0)
        fine =
            columns_match_key(pair, error) &&
            error_set(
                error, ERROR_FAILED,
                "the columns of %s are not those of %s. Go without one by --ignore-column, or run there: %s",
                pair->title.data, pair->aggregate_type.data, sql.data);
    buffer_clear(&sql);
    for (const struct column *column = pair->source.columns; fine && column->name != NULL; column++)
        fine = column->twin == NULL || fit_type(&sql, pair, column, error);
    fine = fine && (sql.length == 0 || alter(copy, sql.data, error)) && columns_match_key(pair, error);
    buffer_free(&sql);
    return fine;
}

bool follow_past_type(struct copy *copy, const struct column *own, const struct type *given,
                      struct error *error)
{
    const struct type have = type_parse(own->exact);
    if (own->generated || type_holds(&have, given) || !type_is_akin(&have, given))
        return true;
    if (!is_created(&copy->pair))
        return !type_may_round(&have, given) ||
               error_set(
                   error, ERROR_FAILED,
                   "column %s of %s has the type %s, and would round the values of older events. There, run: "
                   "ALTER TABLE %s ALTER COLUMN %s TYPE %s%s",
                   own->quoted, copy->pair.title.data, own->declared, copy->pair.target.name.data,
                   own->quoted, type_widest(&have, given), have.array ? "[]" : "");
    struct buffer sql = {0};
    add_widening(&sql, &copy->pair, own, given);
    bool fine = sql.length == 0 || (alter(copy, sql.data, error) && columns_match_key(&copy->pair, error));
    buffer_free(&sql);
    return fine;
}
