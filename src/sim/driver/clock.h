/* Vector clocks: for each stream id, the time of that stream's latest op that happens before this
 * point. A clock is immutable and reference-counted. NULL is the empty clock. */
#pragma once

#include <stdint.h>

typedef struct Clock Clock;

uint64_t clock_get(const Clock *clock, uint64_t stream);

/* Each of these returns a new reference, and does not consume its arguments. */
Clock *clock_retain(Clock *clock);
Clock *clock_with(Clock *clock, uint64_t stream, uint64_t time);
Clock *clock_merge(Clock *a, Clock *b);

void clock_release(Clock *clock);
