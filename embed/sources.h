/* The files under lua/, which tools/embed.lua writes out. */
#ifndef MK_EMBED_SOURCES_H
#define MK_EMBED_SOURCES_H

#include <stddef.h>

typedef struct {
    const char *path; /* such as "lua/moonkern/init.lua" */
    const unsigned char *text;
    size_t size;
} mk_embedded_file;

/* Ends at a NULL path. */
extern const mk_embedded_file mk_embedded_files[];

#endif
