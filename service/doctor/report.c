/* Runs the checks, collects their results, and prints them. */
#include "checkup.h"

#include "outboxd/base/log.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    INDENT = 26,
    WIDTH = 110,
};

static const char *const check_names[CHECKS] = {
    [CHECK_DATABASE] = "database",
    [CHECK_DATABASE_SERVER] = "database_server",
    [CHECK_SCHEMA] = "schema",
    [CHECK_GRANTS] = "grants",
    [CHECK_HOME] = "home",
    [CHECK_SNAPSHOTS] = "snapshots",
    [CHECK_NATS] = "nats",
    [CHECK_NATS_VERSION] = "nats_version",
    [CHECK_STREAMS] = "streams",
    [CHECK_SUBJECTS] = "subjects",
    [CHECK_STREAM_SETTINGS] = "stream_settings",
    [CHECK_MESSAGE_SIZE] = "message_size",
    [CHECK_READ_BACK] = "read_back",
    [CHECK_PUBLISHERS] = "publishers",
    [CHECK_DELIVERY] = "delivery",
    [CHECK_PARKED] = "parked",
    [CHECK_RETENTION] = "retention",
    [CHECK_AUDITS] = "audits",
    [CHECK_TRACKING] = "tracking",
};

static const struct {
    const char *name;
    const char *colour;
} levels[] = {
    [LEVEL_OK] = {"ok", "32"},
    [LEVEL_SKIPPED] = {"skipped", "2"},
    [LEVEL_WARNING] = {"warning", "33"},
    [LEVEL_PROBLEM] = {"problem", "1;31"},
};

static void add_printable(cJSON *object, const char *name, const char *text)
{
    struct buffer printable = {0};
    if (text != NULL)
        text_add_printable(&printable, text);
    outbox_name_aim(log_outbox(), &printable);
    json_add_text(object, name, text != NULL ? buffer_text(&printable) : NULL);
    buffer_free(&printable);
}

void checkup_add(struct checkup *checkup, enum check check, enum level level, const char *remedy,
                 const char *format, ...)
{
    REQUIRE((remedy != NULL) == (level >= LEVEL_WARNING));
    char message[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);

    cJSON *result = cJSON_CreateObject();
    json_add_text(result, "check", check_names[check]);
    json_add_text(result, "level", levels[level].name);
    add_printable(result, "message", message);
    add_printable(result, "remedy", remedy);
    if (checkup->results[check] == NULL)
        checkup->results[check] = cJSON_CreateArray();
    cJSON_AddItemToArray(checkup->results[check], result);
    checkup->warnings += level == LEVEL_WARNING;
    checkup->problems += level == LEVEL_PROBLEM;
}

bool checkup_is_silent(const struct checkup *checkup, enum check check)
{
    return checkup->results[check] == NULL;
}

cJSON *doctor_examine(const struct db_config *database, const struct broker_config *nats)
{
    struct checkup checkup = {.database = database};
    check_database(&checkup, database);
    check_nats(&checkup, nats);
    topology_free(checkup.topology);
    cJSON_Delete(checkup.sources);
    cJSON_Delete(checkup.recent_types);

    cJSON *report = cJSON_CreateObject();
    cJSON_AddBoolToObject(report, "ok", checkup.problems == 0);
    cJSON_AddNumberToObject(report, "problems", checkup.problems);
    cJSON_AddNumberToObject(report, "warnings", checkup.warnings);
    cJSON *checks = cJSON_AddArrayToObject(report, "checks");
    for (enum check check = 0; check < CHECKS; check++) {
        if (checkup_is_silent(&checkup, check))
            checkup_skip(&checkup, check, "not checked, because of a finding above");
        for (cJSON *result; (result = cJSON_DetachItemFromArray(checkup.results[check], 0)) != NULL;)
            cJSON_AddItemToArray(checks, result);
        cJSON_Delete(checkup.results[check]);
    }
    return report;
}

/* Breaks lines at spaces, but not inside a `command`, which someone may want to copy. */
static void print_wrapped(const char *lead, const char *text)
{
    size_t column = INDENT + strlen(lead);
    fputs(lead, stdout);
    for (bool first = true; *text != '\0'; first = false) {
        size_t length = 0;
        for (bool quoted = false; text[length] != '\0' && (quoted || text[length] != ' '); length++)
            quoted ^= text[length] == '`';
        if (!first && column + 1 + length > WIDTH) {
            column = INDENT + strlen(lead);
            printf("\n%*s", (int)column, "");
        } else if (!first) {
            putchar(' ');
            column++;
        }
        fwrite(text, 1, length, stdout);
        column += length;
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

void doctor_print(const cJSON *report, bool colour)
{
    const cJSON *result;
    cJSON_ArrayForEach (result, json_member(report, "checks")) {
        const char *level = status_text(result, "level");
        for (size_t i = 0; colour && i < COUNT_OF(levels); i++) {
            if (strcmp(level, levels[i].name) == 0)
                printf("\033[%sm", levels[i].colour);
        }
        printf("%-9s%s%-*s", level, colour ? "\033[0m" : "", INDENT - 9, status_text(result, "check"));
        print_wrapped("", status_text(result, "message"));
        if (json_text(result, "remedy") != NULL) {
            printf("%*s", INDENT, "");
            print_wrapped("-> ", json_text(result, "remedy"));
        }
    }
    int64_t problems = json_int(report, "problems");
    int64_t warnings = json_int(report, "warnings");
    printf("\n%" PRId64 " problem%s, %" PRId64 " warning%s.\n", problems, problems == 1 ? "" : "s", warnings,
           warnings == 1 ? "" : "s");
}
