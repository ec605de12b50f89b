/* Which column of a copy holds which column of its table. */
#pragma once

#include "pair.h"

/* Sets the twins, by what the mirror has stored and otherwise by name. */
void columns_match(struct pair *pair);
/* Then checks that the copy has the table's key, and puts that in the table's order. */
bool columns_match_key(struct pair *pair, struct error *error);
/* What the mirror is to store, so that it finds the same twins after any renaming. The caller frees it. */
cJSON *columns_bindings(const struct pair *pair);

/* The token of the table as it is now. Under one token, a column is its number. */
const char *columns_token(const struct pair *pair);
/* The number that a column of the copy has under a token, or 0. */
int64_t columns_number(const struct column *own, const char *token);

/* Whether the table's column has been renamed, and its twin has not. */
bool columns_needs_rename(const struct column *column);
/* Whether a column of the copy had values from the table and gets no more, for which the user has not asked.
 */
bool columns_is_left_behind(const struct pair *pair, const struct column *own);
/* Whether it has a twin again after a time without one. */
bool columns_is_back(const struct column *own);
/* Whether the mirror last ran with --ignore-column for this column of the table. */
bool columns_was_ignored(const struct pair *pair, const struct column *column);

bool columns_is_ignored(const struct pair *pair, const char *name);
/* What --rename-column makes of a name. */
const char *columns_renamed(const struct pair *pair, const char *name);
