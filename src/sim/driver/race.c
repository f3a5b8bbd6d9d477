/* The race detector.
 *
 * Each backing keeps the recent accesses to its bytes, so a race is found at whatever address they
 * are mapped. An access replaces the earlier ones that it covers, because any later access that
 * races with those also races with it. */
#include "sim.h"

struct Access {
    Range node;   /* offsets in the backing; the tag is the stream's id, unless that is taken */
    Range **tree; /* NULL once it is replaced */
    uint64_t address;
    Op *op;
    Access *next; /* of the same op */
};

/* The order may come from the stream, from events, or from a wait on any host thread. */
static bool ordered(const Op *earlier, const Op *later) {
    return earlier->stream_id == later->stream_id ||
           (earlier->finished && earlier->finished < later->submitted) ||
           clock_get(later->clock, earlier->stream_id) >= earlier->submitted;
}

static void drop(Access *access) {
    if (access->tree) tree_remove(access->tree, &access->node);
    access->tree = NULL;
}

static void compare(Range **tree, const Access *new, const char *old_verb, bool write) {
    uint64_t start = new->node.start, end = new->node.end;
    FOR_OVERLAPS(Access, old, *tree, start, end) {
        if (!ordered(old->op, new->op)) {
            uint64_t first = MAX(start, old->node.start);
            violation("race on %" PRIu64 " bytes at %#" PRIx64 ": %s on stream %#" PRIx64
                      " %s them and %s on stream %#" PRIx64
                      " %s them, with no order between the two",
                      MIN(end, old->node.end) - first, new->address + (first - start),
                      old->op->work.call, old->op->stream_handle, old_verb, new->op->work.call,
                      new->op->stream_handle, write ? "writes" : "reads");
        }
        if (write && old->node.start >= start && old->node.end <= end) drop(old);
    }
}

void race_note(Op *op, const Region *region, uint64_t address, uint64_t size, bool write) {
    static uint64_t unique_tag = UINT64_C(1) << 63;
    Backing *backing = region->backing;
    uint64_t offset = address - region->node.start;
    Access *access = NEW(Access);
    *access = (Access){
        .node = {.start = offset, .end = offset + size, .tag = op->stream_id},
        .tree = write ? &backing->writes : &backing->reads,
        .address = address,
        .op = op,
        .next = op->accesses,
    };
    op->accesses = access;

    compare(&backing->writes, access, "writes", write);
    if (write) compare(&backing->reads, access, "reads", write);

    /* Reads never replace each other, so drop this stream's earlier read of the same bytes.
     * Repeated reads would otherwise pile up. */
    Access *earlier = tree_find(*access->tree, offset, op->stream_id);
    if (earlier && earlier->node.end <= offset + size) drop(earlier);
    else if (earlier) access->node.tag = ++unique_tag;
    tree_insert(access->tree, &access->node);
}

static const Op *unfinished_user(Range *tree, const Region *region) {
    FOR_OVERLAPS(Access, access, tree, 0, UINT64_MAX) {
        bool through_region = access->address - access->node.start == region->node.start;
        if (through_region && !access->op->finished) return access->op;
    }
    return NULL;
}

bool race_check_idle(const Region *region) {
    queue_run_all();
    const Op *op = unfinished_user(region->backing->writes, region);
    if (!op) op = unfinished_user(region->backing->reads, region);
    if (op)
        violation("%s: the %s at %#" PRIx64
                  " has pending work: nothing has waited for %s on stream %#" PRIx64,
                  driver.call, region_names[region->kind], region->node.start, op->work.call,
                  op->stream_handle);
    return !op;
}

void race_forget_op(Op *op) {
    for (Access *access; (access = op->accesses); free(access)) {
        op->accesses = access->next;
        drop(access);
    }
}

void race_forget_backing(Backing *backing) {
    while (backing->reads) drop((Access *)backing->reads);
    while (backing->writes) drop((Access *)backing->writes);
}
