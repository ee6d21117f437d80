/* The files under lua/, as the static library holds them. */
#ifndef MK_BIND_EMBEDDED_H
#define MK_BIND_EMBEDDED_H

#include <string.h>

/* The library's Lua names one of them by its path after this, as Lua names the chunk of a file. */
#define MK_EMBEDDED_MARK '@'

/* A list of them ends at a NULL path. */
typedef struct mk_embedded_file {
    const char *path; /* such as "lua/moonkern/init.lua" */
    const unsigned char *text;
    size_t size;
} mk_embedded_file;

/* tools/embed.lua writes it, for embed/open.c. */
extern const mk_embedded_file mk_embedded_files[];

static inline const mk_embedded_file *mk_find_embedded(const mk_embedded_file *file, const char *path) {
    while (file->path && strcmp(file->path, path) != 0) file++;
    return file->path ? file : NULL;
}

#endif
