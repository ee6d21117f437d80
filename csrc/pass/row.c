#include "pass/lowering.h"

mk_node *mk_loop_over_row(mk_lowering *l, mk_node *item, mk_node *count, mk_node *label, mk_node *body) {
    mk_builder *b = l->b;
    return mk_counting_loop(b, item, mk_weak_integer(b, 0), count, MK_MAKE(b, MK_LABELED, label, body), 0);
}
