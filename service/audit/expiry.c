#include "audit.h"
#include "outboxd/json.h"
#include "outboxd/memory.h"

bool expiry_note(struct db *db, int stream, const struct stream_info *info, int64_t *through,
                 struct error *error)
{
    const cJSON *config = json_member(info->json, "config");
    const char *discard = json_text(config, "discard");
    bool drops_old = discard == NULL || strcmp(discard, "new") != 0;
    struct params params = {0};
    params_int(&params, stream);
    params_int(&params, info->first_seq);
    params_int(&params, info->last_seq);
    params_int(&params, info->messages);
    params_int(&params, json_int(json_member(info->json, "state"), "bytes"));
    params_int(&params, drops_old ? MAX_OF(0, json_int(config, "max_msgs")) : 0);
    params_int(&params, drops_old ? MAX_OF(0, json_int(config, "max_bytes")) : 0);
    return db_query_int(db, "SELECT outbox._verify_expired($1, $2, $3, $4, $5, $6, $7)", &params, through,
                        error);
}
