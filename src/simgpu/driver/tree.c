#include "tree.h"

#include "base.h"

static bool
precedes(const struct tree_node *a, const struct tree_node *b)
{
	return a->key != b->key ? a->key < b->key : a->tie < b->tie;
}

void
tree_insert(struct tree *tree, struct tree_node *node, uint64_t key,
	    uint64_t tie)
{
	node->key = key;
	node->tie = tie;
	node->rank = mix(key ^ mix(tie));

	struct tree_node **place = &tree->root;
	while (*place && (*place)->rank > node->rank)
		place = precedes(node, *place) ? &(*place)->left
					       : &(*place)->right;

	/* The subtree that the node displaces is split between its sides. */
	struct tree_node **left = &node->left;
	struct tree_node **right = &node->right;
	for (struct tree_node *rest = *place; rest;) {
		if (precedes(rest, node)) {
			*left = rest;
			left = &rest->right;
			rest = rest->right;
		} else {
			*right = rest;
			right = &rest->left;
			rest = rest->left;
		}
	}
	*left = NULL;
	*right = NULL;
	*place = node;
}

void
tree_remove(struct tree *tree, struct tree_node *node)
{
	struct tree_node **place = &tree->root;
	while (*place != node)
		place = precedes(node, *place) ? &(*place)->left
					       : &(*place)->right;

	struct tree_node *left = node->left;
	struct tree_node *right = node->right;
	while (left && right) {
		if (left->rank > right->rank) {
			*place = left;
			place = &left->right;
			left = left->right;
		} else {
			*place = right;
			place = &right->left;
			right = right->left;
		}
	}
	*place = left ? left : right;
}

struct tree_node *
tree_floor(const struct tree *tree, uint64_t key)
{
	struct tree_node *best = NULL;
	for (struct tree_node *node = tree->root; node;) {
		if (node->key <= key)
			best = node;
		node = node->key <= key ? node->right : node->left;
	}
	return best;
}

struct tree_node *
tree_ceiling(const struct tree *tree, uint64_t key)
{
	struct tree_node *best = NULL;
	for (struct tree_node *node = tree->root; node;) {
		if (node->key >= key)
			best = node;
		node = node->key >= key ? node->left : node->right;
	}
	return best;
}
