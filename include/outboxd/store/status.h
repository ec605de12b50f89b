/* The reports that status, doctor and the monitor show. The caller frees each. */
#pragma once

#include "outboxd/store/store.h"

cJSON *store_status(struct store store, int64_t list_limit, struct error *error);
cJSON *store_retention_status(struct store store, struct error *error);
cJSON *store_access_problems(struct store store, struct error *error);
cJSON *store_own_sources(struct store store, struct error *error);
cJSON *store_recent_types(struct store store, struct error *error);
cJSON *store_snapshot_holders(struct store store, struct error *error);
