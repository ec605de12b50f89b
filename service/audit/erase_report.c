#include "erasure.h"

#include "outboxd/json.h"

#include <inttypes.h>
#include <stdio.h>

/* Says why a place may still hold a copy. False if it holds none. */
static bool describe_trouble(const struct place *place, struct error *why)
{
    *why = (struct error){0};
    if (place->unread.kind != ERROR_NONE)
        error_set(why, ERROR_FAILED, "stream %s was not searched: %s", place->name, place->unread.text);
    else if (place->left > 0 && !place->may_delete)
        error_set(why, ERROR_FAILED,
                  "stream %s %s, and has copies left: %" PRId64 ". Add --stream %s to delete them",
                  place->name, place->origin, place->left, place->name);
    else if (place->left > 0)
        error_set(why, ERROR_FAILED, "stream %s has copies left: %" PRId64 "%s%s", place->name, place->left,
                  place->refusal.kind != ERROR_NONE ? "; " : "", place->refusal.text);
    else if (place->behind.kind != ERROR_NONE)
        error_set(why, ERROR_FAILED, "stream %s may have copies left: %s", place->name, place->behind.text);
    return why->kind != ERROR_NONE;
}

/* An array of texts, which the caller frees. */
static cJSON *list_problems(const struct erasure *erasure)
{
    cJSON *problems = cJSON_CreateArray();
    struct error why;
    for (size_t i = 0; i < erasure->place_count; i++) {
        if (describe_trouble(&erasure->places[i], &why))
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

bool erasure_is_complete(const struct erasure *erasure)
{
    cJSON *problems = list_problems(erasure);
    bool complete = cJSON_GetArraySize(problems) == 0;
    cJSON_Delete(problems);
    return complete;
}

static void print_json(const struct erasure *erasure, const cJSON *problems, int64_t deleted)
{
    cJSON *report = cJSON_CreateObject();
    cJSON_AddBoolToObject(report, "ok", cJSON_GetArraySize(problems) == 0);
    json_add_text(report, "aggregate_type", erasure->options->aggregate_type);
    json_add_text(report, "aggregate_id", erasure->options->aggregate_id);
    json_add_int(report, "aggregate_seq", erasure->through);
    json_add_int(report, "redacted", erasure->redacted);
    json_add_int(report, "deleted", deleted);
    json_add_int(report, "markers", erasure->markers_queued);
    json_add_int(report, "markers_pending", erasure->markers_waiting);
    cJSON *streams = cJSON_AddArrayToObject(report, "streams");
    for (const struct place *place = erasure->places; place < erasure->places + erasure->place_count;
         place++) {
        struct error why;
        cJSON *stream = cJSON_CreateObject();
        json_add_text(stream, "name", place->name);
        json_add_int(stream, "deleted", place->deleted);
        json_add_int(stream, "left", place->left);
        json_add_text(stream, "error", describe_trouble(place, &why) ? why.text : NULL);
        cJSON_AddItemToArray(streams, stream);
    }
    cJSON_AddItemToObject(report, "problems", cJSON_Duplicate(problems, true));
    json_print_line(report);
}

static void print_text(const struct erasure *erasure, const cJSON *problems, int64_t deleted)
{
    struct buffer line = {0};
    if (erasure->through == 0 && deleted == 0)
        puts("This outbox has never had an event of that aggregate. Check its type and id.");
    else
        printf("Events redacted: %" PRId64 ". Messages deleted: %" PRId64 ". Markers queued: %" PRId64 ".\n",
               erasure->redacted, deleted, erasure->markers_queued);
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
        for (size_t i = 0; i < erasure->place_count; i++) {
            buffer_add_text(&line, i + 1 < erasure->place_count ? ", stream " : " or stream ");
            text_add_printable(&line, erasure->places[i].name);
        }
        buffer_add_text(
            &line,
            ".\nYour own tables are not touched: an adopted table keeps its rows and their payloads.\n");
    }
    fputs(buffer_text(&line), stdout);
    buffer_free(&line);
}

bool erasure_report(const struct erasure *erasure, struct error *error)
{
    cJSON *problems = list_problems(erasure);
    int64_t deleted = 0;
    for (size_t i = 0; i < erasure->place_count; i++)
        deleted += erasure->places[i].deleted;
    (erasure->options->json ? print_json : print_text)(erasure, problems, deleted);
    const char *first = cJSON_GetStringValue(cJSON_GetArrayItem(problems, 0));
    bool complete =
        first == NULL ||
        error_set(error, ERROR_FAILED, "the erasure is incomplete; repeat it once this is mended: %s", first);
    cJSON_Delete(problems);
    return complete;
}
