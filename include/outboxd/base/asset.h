/* The .sql and .html files of the source tree, embedded at build time. */
#pragma once

struct asset {
    const char *path; /* from the top of the tree, such as "sql/views/events.sql" */
    const char *text;
};

/* Sorted by path; ends with a NULL path. */
extern const struct asset asset_table[];

/* The text of a file. A wrong path is our own mistake, and aborts. */
const char *asset_text(const char *path);
