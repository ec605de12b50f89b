#include "outboxd/store/replay.h"

#include "call.h"

bool store_replay_step(struct store store, struct buffer *outcome, struct error *error)
{
    return store_call(store, "_replay_step", NULL, RESULT(GET_TEXT(NULL, outcome)), error);
}
