/* Allocation and assertions. Both end the process on failure, which is safe at any moment:
 * all that matters is in the database. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))

/* For our own mistakes only, never for input. Kept in release builds. */
#define REQUIRE(condition) ((condition) ? (void)0 : memory_fail(__FILE__, __LINE__, #condition))

_Noreturn void memory_fail(const char *file, int line, const char *condition);

/* The caller frees each of these with free(). */
void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull));
/* A copy of the text, or NULL for NULL. */
char *memory_copy_text(const char *text);

/* A large zeroed block, whose pages cost memory only once they are touched. memory_clear makes it zero and
 * costless again. The other two must be given the same size. */
void *memory_map(size_t size) __attribute__((returns_nonnull));
void memory_clear(void *block, size_t size);
void memory_unmap(void *block, size_t size);
