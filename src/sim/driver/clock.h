/* Vector clocks: for each stream id, the time of its latest work that is known to come first.
 * A clock is immutable and counted, and NULL is the empty one. */
#pragma once

#include <stdint.h>

typedef struct Clock Clock;

uint64_t clock_get(const Clock *clock, uint64_t stream);

/* Each of these returns a new reference, and leaves those of its arguments alone. */
Clock *clock_retain(Clock *clock);
Clock *clock_with(Clock *clock, uint64_t stream, uint64_t time);
Clock *clock_merge(Clock *a, Clock *b);

void clock_release(Clock *clock);
