/* An interval treap: each node stores the largest `end` in its subtree. */
#include "tree.h"

#include <stdbool.h>
#include <stddef.h>

static bool before(const Range *a, const Range *b) {
    return a->start != b->start ? a->start < b->start : a->tag < b->tag;
}

static Range *refresh(Range *node) {
    node->max_end = node->end;
    if (node->left && node->left->max_end > node->max_end) node->max_end = node->left->max_end;
    if (node->right && node->right->max_end > node->max_end) node->max_end = node->right->max_end;
    return node;
}

static void split(Range *tree, const Range *key, Range **low, Range **high) {
    if (!tree) {
        *low = *high = NULL;
    } else if (before(tree, key)) {
        split(tree->right, key, &tree->right, high);
        *low = refresh(tree);
    } else {
        split(tree->left, key, low, &tree->left);
        *high = refresh(tree);
    }
}

static Range *join(Range *low, Range *high) {
    if (!low || !high) return low ? low : high;
    if (low->priority > high->priority) {
        low->right = join(low->right, high);
        return refresh(low);
    }
    high->left = join(low, high->left);
    return refresh(high);
}

static void insert(Range **tree, Range *range) {
    if (*tree && (*tree)->priority > range->priority) {
        insert(before(range, *tree) ? &(*tree)->left : &(*tree)->right, range);
    } else {
        split(*tree, range, &range->left, &range->right);
        *tree = range;
    }
    refresh(*tree);
}

void tree_insert(Range **tree, Range *range) {
    static uint64_t random = 1;
    random = random * 6364136223846793005u + 1442695040888963407u;
    range->priority = random;
    insert(tree, range);
}

void tree_remove(Range **tree, Range *range) {
    if (*tree == range) {
        *tree = join(range->left, range->right);
        return;
    }
    tree_remove(before(range, *tree) ? &(*tree)->left : &(*tree)->right, range);
    refresh(*tree);
}

void *tree_next(Range *tree, uint64_t start, uint64_t end, const Range *after) {
    for (; tree && tree->max_end > start; tree = tree->right) {
        if (after && !before(after, tree)) continue;
        Range *found = tree_next(tree->left, start, end, after);
        if (found || tree->start >= end) return found;
        if (tree->end > start) return tree;
    }
    return NULL;
}

void *tree_at(Range *tree, uint64_t point) {
    return tree_next(tree, point, point + 1, NULL);
}

void *tree_find(Range *tree, uint64_t start, uint64_t tag) {
    Range key = {.start = start, .tag = tag};
    while (tree && (tree->start != start || tree->tag != tag))
        tree = before(&key, tree) ? tree->left : tree->right;
    return tree;
}
