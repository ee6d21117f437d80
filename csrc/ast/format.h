/* printf formats. A PRINTF node's format has no length letters: each dialect adds its own for 64-bit integers. */
#ifndef MK_AST_FORMAT_H
#define MK_AST_FORMAT_H

#include <stddef.h>

/* The letter that ends the first conversion at or after `format`, or NULL if there is none. "%%" is not one. */
const char *mk_next_conversion(const char *format);

#endif
