#include "outboxd/base/asset.h"

#include "outboxd/base/memory.h"

#include <string.h>

const char *asset_text(const char *path)
{
    const struct asset *asset = asset_table;
    while (asset->path != NULL && strcmp(asset->path, path) != 0)
        asset++;
    REQUIRE(asset->path != NULL);
    return asset->text;
}
