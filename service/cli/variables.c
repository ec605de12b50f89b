#include "variables.h"

#include "outboxd/base/log.h"
#include "outboxd/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void variables_tidy(const char *name, bool keep_spaces)
{
    const char *value = getenv(name);
    if (value == NULL)
        return;
    if (value[strspn(value, TEXT_SPACE)] == '\0') {
        unsetenv(name);
        return;
    }
    struct buffer tidy = {0};
    text_add_trimmed(&tidy, value, keep_spaces ? "\r\n" : TEXT_SPACE);
    setenv(name, buffer_text(&tidy), 1);
    secret_forget(&tidy);
}

/* Kubernetes sets these in every pod for a Service whose name starts with outboxd. */
static bool is_service_link(const char *name, const char *value)
{
    const char *port = strstr(name, "_PORT");
    return strstr(name, "_SERVICE_HOST") != NULL || strstr(name, "_SERVICE_PORT") != NULL ||
           (port != NULL &&
            (strstr(value, "://") != NULL || (port[5] == '_' && port[6] >= '0' && port[6] <= '9')));
}

static void warn_unless_known(const struct command *const *commands, const char *name)
{
    char nearest[FLAG_VARIABLE_SIZE] = "";
    size_t least = 4;
    for (; *commands != NULL; commands++) {
        const struct flag *flags[COMMAND_FLAGS_MAX];
        command_list_flags(*commands, flags);
        for (const struct flag *const *flag = flags; *flag != NULL; flag++) {
            char known[FLAG_VARIABLE_SIZE];
            flag_variable(*flag, known);
            size_t distance = text_distance(known, name);
            if (((*flag)->traits & FLAG_VARIABLE) != 0 && distance < least) {
                least = distance;
                memcpy(nearest, known, sizeof known);
            }
        }
    }
    if (least > 0 && nearest[0] != '\0')
        log_warn("ignoring the unknown variable %s; did you mean %s?", name, nearest);
    else if (least > 0)
        log_warn(
            "ignoring the unknown variable %s; settings that publishers share are set with `outboxd config`",
            name);
}

void variables_warn_of_unknown(const struct command *const *commands)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        char name[128];
        size_t length = strcspn(*entry, "=");
        snprintf(name, sizeof name, "%.*s", (int)length, *entry);
        if (text_starts_with(name, "OUTBOXD_") && !is_service_link(name, *entry + length))
            warn_unless_known(commands, name);
    }
}
