#include "outboxd/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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

void *memory_map(size_t size)
{
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* One byte that is touched must not bring in a huge page. */
    madvise(checked(block != MAP_FAILED ? block : NULL), size, MADV_NOHUGEPAGE);
    return block;
}

void memory_clear(void *block, size_t size)
{
    if (madvise(block, size, MADV_DONTNEED) != 0)
        memset(block, 0, size);
}

void memory_unmap(void *block, size_t size)
{
    munmap(block, size);
}
