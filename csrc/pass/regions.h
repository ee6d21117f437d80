/* Cuts a body at its barriers. What is left outside the regions is the same for every work-item of a group: barriers,
 * and the loops, conditions and exits around them. A region is a LABELED, flagged MK_IS_REGION, that no exit leaves.
 *
 * Declarations stay where they were, so a region may declare what a later one uses: the passes that read this form
 * (fault.c and items.c) each put that right in their own way. */
#ifndef MK_PASS_REGIONS_H
#define MK_PASS_REGIONS_H

#include "ast/node.h"

enum { MK_IS_REGION = 1 };

static inline bool mk_is_region(const mk_node *node) {
    return node->op == MK_LABELED && node->integer == MK_IS_REGION;
}

/* `facts` is from mk_find_uniform, and gains the variables that this adds. */
mk_node *mk_cut_regions(mk_builder *b, mk_node *body, mk_map *facts);
/* A whole body as one region, which `return` leaves. */
mk_node *mk_single_region(mk_builder *b, mk_node *body);

/* Appends what gives a place a declaration's value, or zero for NULL. Arrays too, which C cannot assign. */
bool mk_initialize(mk_builder *b, mk_nodes *out, mk_node *place, mk_node *value);

#endif
