/* How output says which outbox it speaks of. */
#pragma once

#include "outboxd/base/buffer.h"

#include <cjson/cJSON.h>

/* Both are NULL for a lone default outbox, whose output names nothing. */
struct outbox_name {
    const char *database; /* only if it is not simply the URL's */
    const char *schema;
};

/* SCHEMA, DATABASE/SCHEMA or DATABASE/, safe on a terminal. */
void outbox_name_add(struct outbox_name name, struct buffer *out);
/* Adds the members "database" and "schema", each unless it is NULL. */
void outbox_name_add_members(struct outbox_name name, cJSON *object);
/* The flags that pick it, each after a space. */
void outbox_name_add_flags(struct outbox_name name, struct buffer *out);
/* Rewrites the `commands` that a text advises, so that whoever copies one does not run it on the default
 * schema. */
void outbox_name_aim(struct outbox_name name, struct buffer *text);
