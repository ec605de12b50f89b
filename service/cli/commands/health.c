#include "outboxd/cli/command.h"
#include "outboxd/http/http.h"

#include <stdio.h>
#include <strings.h>

static bool run(const struct arguments *arguments, struct error *error)
{
    const char *listen = arguments_text(arguments, "listen");
    const char *path = arguments_switch(arguments, "ready") ? "/readyz" : "/healthz";
    struct http_address address;
    if (strcasecmp(listen, "off") == 0)
        return error_set(error, ERROR_USAGE, "--listen is off, so there is no server to ask");
    if (!http_parse_address(listen, &address, error))
        return false;

    int status = 0;
    struct buffer body = {0};
    if (http_get(&address, path, &status, &body, error) && status != 200)
        error_set(error, ERROR_FINDING, "%d %.*s", status, (int)strcspn(buffer_text(&body), "\n"),
                  buffer_text(&body));
    buffer_free(&body);
    if (arguments_switch(arguments, "json"))
        printf("{\"ok\":%s}\n", status == 200 ? "true" : "false");
    else if (status == 200)
        puts("ok");
    if (status == 200)
        return true;
    error->kind = ERROR_FINDING;
    return error_wrap(error, "%s at %s", path, listen);
}

const struct command command_health = {
    .name = "health",
    .summary = "Ask a publisher on this machine whether it is alive",
    .details =
        "For health checks in an image without a shell. Exits 0 if /healthz answers 200 within 3 s, else 1.",
    .examples = "outboxd health\n"
                "outboxd health --ready --listen 127.0.0.1:9478",
    .uses = USES_JSON,
    .flags =
        (const struct flag[]){
            {"listen", "ADDRESS", HTTP_LISTEN_DEFAULT, "Where the publisher listens", FLAG_VARIABLE},
            {"ready", NULL, NULL, "Ask /readyz: whether it can get events stored", 0},
            {0},
        },
    .run = run,
};
