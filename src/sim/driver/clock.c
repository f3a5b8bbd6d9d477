/* A clock is a binary trie over the bits of the stream id, and shares its unchanged branches with
 * the clock that it came from. With arrays, a chain of n streams that each wait for the previous
 * one would cost O(n^2). */
#include "sim.h"

struct Clock {
    uint64_t references, time;
    Clock *child[2];
    /* `includes` is the id of a node already merged into this one. A stream that waits for many
     * others then merges their common history only once. */
    uint64_t id, includes;
};

static const Clock empty;

/* Takes over the references to the children. */
static Clock *node(uint64_t time, Clock *even, Clock *odd, uint64_t includes) {
    static uint64_t last_id;
    Clock *clock = NEW(Clock);
    *clock = (Clock){1, time, {even, odd}, ++last_id, includes};
    return clock;
}

uint64_t clock_get(const Clock *clock, uint64_t stream) {
    for (; clock && stream > 1; stream >>= 1) clock = clock->child[stream & 1];
    return clock ? clock->time : 0;
}

Clock *clock_retain(Clock *clock) {
    if (clock) clock->references++;
    return clock;
}

void clock_release(Clock *clock) {
    if (!clock || --clock->references) return;
    clock_release(clock->child[0]);
    clock_release(clock->child[1]);
    free(clock);
}

Clock *clock_with(Clock *clock, uint64_t stream, uint64_t time) {
    const Clock *old = clock ? clock : &empty;
    Clock *child[2];
    for (unsigned bit = 0; bit < 2; bit++) {
        bool on_path = stream > 1 && (stream & 1) == bit;
        child[bit] = on_path ? clock_with(old->child[bit], stream >> 1, time)
                             : clock_retain(old->child[bit]);
    }
    return node(stream > 1 ? old->time : MAX(old->time, time), child[0], child[1], old->includes);
}

Clock *clock_merge(Clock *a, Clock *b) {
    if (!b || a == b || (a && a->includes == b->id)) return clock_retain(a);
    if (!a || b->includes == a->id) return clock_retain(b);
    uint64_t time = MAX(a->time, b->time);
    Clock *even = clock_merge(a->child[0], b->child[0]);
    Clock *odd = clock_merge(a->child[1], b->child[1]);
    Clock *same = time == b->time && even == b->child[0] && odd == b->child[1]   ? b
                  : time == a->time && even == a->child[0] && odd == a->child[1] ? a
                                                                                 : NULL;
    if (!same) return node(time, even, odd, b->id);
    same->includes = same == a ? b->id : a->id;
    clock_release(even);
    clock_release(odd);
    return clock_retain(same);
}
