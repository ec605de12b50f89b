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

void outbox_name_add_flags(struct outbox_name name, struct buffer *out)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    /* A name that a shell would misread is left for the user to quote. */
    if (name.database != NULL)
        buffer_printf(out, " --database %s",
                      name.database[strspn(name.database, plain)] == '\0' ? name.database : "NAME");
    if (name.schema != NULL)
        buffer_printf(out, " --schema %s", name.schema);
}

void outbox_name_aim(struct outbox_name name, struct buffer *text)
{
    static const char command[] = "`outboxd ", query[] = "`SELECT outbox.";
    if (name.schema == NULL)
        return;
    struct buffer aimed = {0};
    for (const char *at = buffer_text(text); *at != '\0';) {
        const char *end = text_starts_with(at, command) ? strchr(at + 1, '`') : NULL;
        if (end != NULL && memmem(at, (size_t)(end - at), " --schema ", strlen(" --schema ")) == NULL) {
            buffer_add(&aimed, at, (size_t)(end - at));
            outbox_name_add_flags(name, &aimed);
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
