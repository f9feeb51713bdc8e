/* See note.c. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif
void note(const char* label);
void note_address(const char* label, const void* address);
#ifdef __cplusplus
}
#endif

/* The statement after the call keeps it from becoming a jump. */
#define NOTE(label) do { note(label); __asm__ volatile(""); } while (0)
#define APART __attribute__((noinline))
#ifdef __OPTIMIZE__
#define FOLDED __attribute__((always_inline))
#else
#define FOLDED
#endif

static inline FOLDED void in_header(const char* label) { NOTE(label); }
