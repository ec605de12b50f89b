/* Wraps a script in one DO statement that any driver or migration tool passes on unchanged.
 *
 * Tools take ?, :name, %s, $1 and ${name} for placeholders, split at semicolons, and strip comments. So the
 * statement has only the characters that is_inert allows, and \xNN for the few others that it needs itself.
 * The script within has ~OOO for them, and a checksum, so that it runs as it was written or not at all. */
#include "script.h"

#include "call.h"

static bool is_inert(const char *text, const char *at)
{
    int before = at > text ? at[-1] : '\n';
    if ((before == '-' && *at == '-') || (before == '/' && *at == '*') || (before == '*' && *at == '/'))
        return false;
    /* Editors trim the ends of lines. */
    if (*at == ' ')
        return at[1] != '\n';
    return (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z') || (*at >= '0' && *at <= '9') ||
           strchr("\n_.,'()[]=<>+-*/|!^", *at) != NULL;
}

/* With `mark` and three octal digits for each other byte, as decode(..., 'escape') reads after a backslash.
 */
static void add_escaped(struct buffer *out, const char *script, char mark)
{
    for (const char *at = script; *at != '\0'; at++) {
        if (is_inert(script, at))
            buffer_add(out, at, 1);
        else
            buffer_printf(out, "%c%03o", mark, (unsigned char)*at);
    }
}

void script_add_printed(struct buffer *sql, const char *steps, const char *schema, bool may_commit)
{
    struct buffer script = {0};
    db_add_for_schema(&script, steps, schema);
    struct buffer body = {0};
    struct buffer checked = {0};
    add_escaped(&checked, script.data, '\\');
    buffer_printf(&body,
                  "DECLARE\n    may_commit boolean DEFAULT %s;\n    checksum pg_catalog.text DEFAULT '",
                  may_commit ? "true" : "false");
    script_add_digest(&body, &checked);
    buffer_add_text(&body, "';\n    escaped pg_catalog.text DEFAULT $$");
    add_escaped(&body, script.data, '~');
    buffer_free(&script);
    buffer_add_text(&body, "$$;");
    sql_add_file(&body, "sql/migrate/printed.sql");

    buffer_add_text(sql, "DO E'");
    for (const char *at = body.data; *at != '\0'; at++) {
        if (*at == '\'')
            buffer_add_text(sql, "''");
        else if (*at == '~' || is_inert(body.data, at))
            buffer_add(sql, at, 1);
        else
            buffer_printf(sql, "\\x%02x", (unsigned char)*at);
    }
    buffer_add_text(sql, "';\n");
    buffer_free(&body);
}
