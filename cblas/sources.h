/* The library's Lua modules, which tools/embed.lua writes out. */
#ifndef MK_CBLAS_SOURCES_H
#define MK_CBLAS_SOURCES_H

#include <stddef.h>

typedef struct {
    const char *module, *chunk_name;
    const unsigned char *text;
    size_t size;
} mk_lua_source;

/* Ends at a NULL module. */
extern const mk_lua_source mk_lua_sources[];

#endif
