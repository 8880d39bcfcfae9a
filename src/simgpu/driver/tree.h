/* tree.h: an intrusive ordered set with logarithmic operations (a treap). */
#pragma once

#include <stdint.h>

/* Nodes are ordered by key and then by tie. No two in a tree are equal. */
struct tree_node {
	struct tree_node *left;
	struct tree_node *right;
	uint64_t key;
	uint64_t tie;
	uint64_t rank;
};

struct tree {
	struct tree_node *root;
};

void tree_insert(struct tree *tree, struct tree_node *node, uint64_t key,
		 uint64_t tie);
void tree_remove(struct tree *tree, struct tree_node *node);

/* The last node with a key of at most `key`, or NULL. */
struct tree_node *tree_floor(const struct tree *tree, uint64_t key);

/* The first node with a key of at least `key`, or NULL. */
struct tree_node *tree_ceiling(const struct tree *tree, uint64_t key);
