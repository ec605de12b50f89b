#include "outboxd/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void memory_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "outboxd: internal check failed at %s:%d: %s\n", file, line, condition);
    abort();
}

static void *checked(void *block)
{
    if (block == NULL) {
        fputs("outboxd: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_zeroed(size_t count, size_t size)
{
    return checked(calloc(MAX_OF(count, 1), size));
}

void *memory_resize(void *block, size_t size)
{
    return checked(realloc(block, MAX_OF(size, 1)));
}

char *memory_copy_text(const char *text)
{
    return text == NULL ? NULL : checked(strdup(text));
}
