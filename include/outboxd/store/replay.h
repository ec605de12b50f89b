#pragma once

#include "outboxd/store/store.h"

bool store_replay_step(struct store store, struct buffer *outcome, struct error *error);
