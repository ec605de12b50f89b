#include "outboxd/base/outbox_name.h"

#include "outboxd/base/json.h"
#include "outboxd/base/text.h"

void outbox_name_add(struct outbox_name name, struct buffer *out)
{
    if (name.database != NULL) {
        text_add_printable(out, name.database);
        buffer_add_text(out, "/");
    }
    if (name.schema != NULL)
        buffer_add_text(out, name.schema);
}

void outbox_name_add_members(struct outbox_name name, cJSON *object)
{
    if (name.database != NULL)
        json_add_text(object, "database", name.database);
    if (name.schema != NULL)
        json_add_text(object, "schema", name.schema);
}

void outbox_name_aim(struct outbox_name name, struct buffer *text)
{
    static const char command[] = "`outboxd ", query[] = "`SELECT outbox.";
    if (name.schema == NULL || strcmp(name.schema, "outbox") == 0)
        return;
    struct buffer aimed = {0};
    for (const char *at = buffer_text(text); *at != '\0';) {
        const char *end = *at == '`' ? strchr(at + 1, '`') : NULL;
        if (end != NULL && text_starts_with(at, command)) {
            buffer_printf(&aimed, "%.*s --schema %s", (int)(end - at), at, name.schema);
            at = end;
        } else if (text_starts_with(at, query)) {
            buffer_printf(&aimed, "`SELECT %s.", name.schema);
            at += strlen(query);
        } else {
            buffer_add(&aimed, at++, 1);
        }
    }
    buffer_free(text);
    *text = aimed;
}
