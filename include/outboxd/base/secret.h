/* A setting that is given directly or as a file, which is read again at each use. */
#pragma once

#include "outboxd/base/buffer.h"
#include "outboxd/base/error.h"

struct secret {
    const char *flag;  /* the name of the direct form, such as "nats-token", for messages */
    const char *value; /* each NULL if not given */
    const char *file;
    bool many_lines;   /* the file is taken whole */
    char variable[64]; /* the variable that gave the value or the file, if no flag did */
};

/* Replaces the buffer's content with the value, which is empty if neither form was given.
 * A file holds one line of at most 64 KiB, in UTF-8 or, with a byte-order mark, UTF-16.
 * The mark and line ends are dropped. */
bool secret_read(const struct secret *secret, struct buffer *value, struct error *error);
/* Has an error that speaks of --FLAG name the variable, or the file's flag, that the value really came from.
 * Returns false. */
bool secret_name_origin(const struct secret *secret, struct error *error);
/* The path if its first part exists. Else a placeholder, since the "path" may be the secret itself.
 * Keeps errno. */
const char *secret_shown_path(const char *path);
/* For the message of a failed login: a remark on spaces at the value's ends, or "". */
const char *secret_space_note(const struct buffer *value);
/* Overwrites and frees. */
void secret_forget(struct buffer *value);
