#include "outboxd/store/status.h"

#include "call.h"

cJSON *store_status(struct store store, int64_t list_limit, struct error *error)
{
    return store_call_json(store, "status", ARGUMENTS(INT("list_limit", list_limit)), error);
}

cJSON *store_retention_status(struct store store, struct error *error)
{
    return store_call_json(store, "retention_status", NULL, error);
}

cJSON *store_access_problems(struct store store, struct error *error)
{
    return store_call_json(store, "access_problems", NULL, error);
}

cJSON *store_own_sources(struct store store, struct error *error)
{
    return store_call_json(store, "_own_sources", NULL, error);
}

cJSON *store_recent_types(struct store store, struct error *error)
{
    return store_call_json(store, "_recent_types", NULL, error);
}

cJSON *store_snapshot_holders(struct store store, struct error *error)
{
    return store_call_json(store, "snapshot_holders", NULL, error);
}
