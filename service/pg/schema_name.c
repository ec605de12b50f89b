/* The name of an outbox's schema, which goes into SQL unquoted. */
#include "outboxd/pg/db.h"

#include "outboxd/base/text.h"

#include <stdio.h>

/* The words that PostgreSQL 14 to 18 quote as a name, and those that PL/pgSQL reserves. */
static const char keywords[] =
    " all analyse analyze and any array as asc asymmetric authorization begin between bigint binary bit "
    "boolean both by case cast char character check coalesce collate collation column concurrently "
    "constraint create cross current_catalog current_date current_role current_schema current_time "
    "current_timestamp current_user dec decimal declare default deferrable desc distinct do else end "
    "except execute exists extract false fetch float for foreach foreign freeze from full grant greatest "
    "group grouping having if ilike in initially inner inout int integer intersect interval into is "
    "isnull join json json_array json_arrayagg json_exists json_object json_objectagg json_query "
    "json_scalar json_serialize json_table json_value lateral leading least left like limit localtime "
    "localtimestamp loop merge_action national natural nchar none normalize not notnull null nullif "
    "numeric offset on only or order out outer overlaps overlay placing position precision primary real "
    "references returning right row select session_user setof similar smallint some strict substring "
    "symmetric system_user table tablesample then time timestamp to trailing treat trim true union unique "
    "user using values varchar variadic verbose when where while window with xmlattributes xmlconcat "
    "xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable ";

bool db_check_schema(const char *name, struct error *error)
{
    size_t length = strlen(name);
    if (length > DB_SCHEMA_MAX || *name < 'a' ||
        strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != length)
        return error_set(error, ERROR_USAGE,
                         "an outbox's schema is named by a lower-case letter and then up to %d of a-z, 0-9 "
                         "and _, not \"%.80s\"",
                         DB_SCHEMA_MAX - 1, name);
    char word[DB_SCHEMA_MAX + 3];
    snprintf(word, sizeof word, " %s ", name);
    if (strstr(keywords, word) != NULL || strstr(" information_schema plpgsql public ", word) != NULL ||
        text_starts_with(name, "pg_"))
        return error_set(error, ERROR_USAGE,
                         "an outbox needs a schema of its own, and PostgreSQL has a use for the name %s",
                         name);
    return true;
}

void db_add_for_schema(struct buffer *out, const char *sql, const char *schema)
{
    for (const char *mark; (mark = strstr(sql, DB_SCHEMA_MARK)) != NULL;
         sql = mark + strlen(DB_SCHEMA_MARK)) {
        buffer_add(out, sql, (size_t)(mark - sql));
        buffer_add_text(out, schema != NULL ? schema : DB_SCHEMA_DEFAULT);
    }
    buffer_add_text(out, sql);
}
