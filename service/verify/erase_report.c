#include "erasure.h"

#include "outboxd/base/json.h"

#include <inttypes.h>
#include <stdio.h>

/* Says why a target may still hold a copy. False if it holds none. */
static bool describe_trouble(const struct target *target, struct error *why)
{
    *why = (struct error){0};
    if (target->unread.kind != ERROR_NONE)
        error_set(why, ERROR_FAILED, "stream %s was not searched: %s", target->name, target->unread.text);
    else if (target->left > 0 && !target->may_delete)
        error_set(why, ERROR_FAILED,
                  "stream %s %s, and has copies left: %" PRId64 ". Add --stream %s to delete them",
                  target->name, target->origin, target->left, target->name);
    else if (target->left > 0)
        error_set(why, ERROR_FAILED, "stream %s has copies left: %" PRId64 "%s%s", target->name, target->left,
                  target->undeleted.kind != ERROR_NONE ? "; " : "", target->undeleted.text);
    else if (target->behind.kind != ERROR_NONE)
        error_set(why, ERROR_FAILED, "stream %s may have copies left: %s", target->name, target->behind.text);
    return why->kind != ERROR_NONE;
}

/* An array of texts, which the caller frees. */
static cJSON *list_problems(const struct erasure *erasure)
{
    cJSON *problems = cJSON_CreateArray();
    struct error why;
    for (size_t i = 0; i < erasure->target_count; i++) {
        if (describe_trouble(&erasure->targets[i], &why))
            cJSON_AddItemToArray(problems, cJSON_CreateString(why.text));
    }
    if (erasure->unlisted.kind != ERROR_NONE) {
        error_set(&why, ERROR_FAILED, "mirrors and other streams may have copies: %s",
                  erasure->unlisted.text);
        cJSON_AddItemToArray(problems, cJSON_CreateString(why.text));
    }
    if (erasure->unsettled.kind != ERROR_NONE)
        cJSON_AddItemToArray(problems, cJSON_CreateString(erasure->unsettled.text));
    return problems;
}

static void print_json(const struct erasure *erasure, const cJSON *problems)
{
    cJSON *report = cJSON_CreateObject();
    cJSON_AddBoolToObject(report, "ok", cJSON_GetArraySize(problems) == 0);
    json_add_text(report, "aggregate_type", erasure->options->aggregate_type);
    json_add_text(report, "aggregate_id", erasure->options->aggregate_id);
    json_add_int(report, "aggregate_seq", erasure->scope.through);
    json_add_int(report, "redacted", erasure->redacted);
    json_add_int(report, "deleted", erasure->deleted);
    json_add_int(report, "markers", erasure->markers_queued);
    json_add_int(report, "markers_pending", erasure->markers_waiting);
    cJSON *streams = cJSON_AddArrayToObject(report, "streams");
    for (const struct target *target = erasure->targets; target < erasure->targets + erasure->target_count;
         target++) {
        struct error why;
        cJSON *stream = cJSON_CreateObject();
        json_add_text(stream, "name", target->name);
        json_add_int(stream, "deleted", target->deleted);
        json_add_int(stream, "left", target->left);
        json_add_text(stream, "error", describe_trouble(target, &why) ? why.text : NULL);
        cJSON_AddItemToArray(streams, stream);
    }
    cJSON_AddItemToObject(report, "problems", cJSON_Duplicate(problems, true));
    json_print_line(report);
}

static void print_text(const struct erasure *erasure, const cJSON *problems)
{
    struct buffer line = {0};
    if (erasure->scope.through == 0 && erasure->deleted == 0)
        puts("This outbox has never had an event of that aggregate. Check its type and id.");
    else
        printf("Events redacted: %" PRId64 ". Messages deleted: %" PRId64 ". Markers queued: %" PRId64 ".\n",
               erasure->redacted, erasure->deleted, erasure->markers_queued);
    if (erasure->markers_waiting > 0)
        printf("Markers that `outboxd run` has yet to send: %" PRId64 ".\n", erasure->markers_waiting);
    const cJSON *problem;
    cJSON_ArrayForEach (problem, problems) {
        buffer_add_text(&line, "NOT ERASED: ");
        text_add_printable(&line, problem->valuestring);
        buffer_add_text(&line, ".\n");
    }
    if (cJSON_GetArraySize(problems) == 0) {
        buffer_add_text(&line, "No copy is left in the outbox");
        for (size_t i = 0; i < erasure->target_count; i++) {
            buffer_add_text(&line, i + 1 < erasure->target_count ? ", stream " : " or stream ");
            text_add_printable(&line, erasure->targets[i].name);
        }
        buffer_add_text(
            &line,
            ".\nYour own tables are not touched: an adopted table keeps its rows and their payloads.\n");
    }
    fputs(buffer_text(&line), stdout);
    buffer_free(&line);
}

bool erasure_conclude(const struct erasure *erasure, struct error *error)
{
    cJSON *problems = list_problems(erasure);
    const char *first = cJSON_GetStringValue(problems->child);
    bool complete = first == NULL && store_erase_finish(&erasure->scope, erasure->deleted, error);
    if (complete || first != NULL)
        (erasure->options->json ? print_json : print_text)(erasure, problems);
    if (first != NULL)
        error_set(error, ERROR_FAILED, "the erasure is incomplete; repeat it once this is mended: %s", first);
    cJSON_Delete(problems);
    return complete;
}
