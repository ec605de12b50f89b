#include "listen.h"

#include "outboxd/base/log.h"

#include <strings.h>

bool listen_open(const struct arguments *arguments, struct probes **probes, struct error *error)
{
    const char *listen = arguments_text(arguments, "listen");
    struct http_address address = {0};
    *probes = NULL;
    if (listen == NULL || strcasecmp(listen, "off") == 0)
        return true;
    if (!http_parse_address(listen, &address, error))
        return false;
    *probes = probes_open(&address, error);
    if (*probes == NULL)
        return error_wrap(error, "cannot listen on %s", listen);
    log_info("serving probes and metrics at http://%s%s/", *listen == ':' ? address.host : "", listen);
    return true;
}
