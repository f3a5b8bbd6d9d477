/* An ordered set of ranges that may overlap. A Range is the first field of the struct it
 * indexes. */
#pragma once

#include <stdint.h>

typedef struct Range {
    uint64_t start, end;
    uint64_t tag; /* orders ranges with the same start; the two together are unique */
    struct Range *left, *right;
    uint64_t max_end, priority;
} Range;

void tree_insert(Range **tree, Range *range);
void tree_remove(Range **tree, Range *range);

/* The first range that overlaps start..end and sorts after `after`, which may be NULL. */
void *tree_next(Range *tree, uint64_t start, uint64_t end, const Range *after);

/* The first range that holds `point`. */
void *tree_at(Range *tree, uint64_t point);

/* The range with exactly this start and tag. */
void *tree_find(Range *tree, uint64_t start, uint64_t tag);

/* Visits the ranges that overlap start..end, in order. The body may remove the current one. */
#define FOR_OVERLAPS(Type, item, tree, start, end)                                  \
    for (Type *item = tree_next(tree, start, end, NULL), *following;                \
         item && (following = tree_next(tree, start, end, (const Range *)item), 1); \
         item = following)
