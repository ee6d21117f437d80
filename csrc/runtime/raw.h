/* Programs written by hand in OpenCL C or CUDA C, and their kernels. */
#ifndef MK_RUNTIME_RAW_H
#define MK_RUNTIME_RAW_H

#include "runtime/kernel.h"
#include "runtime/program.h"

/* Reference-counted, and keeps its context alive. */
typedef struct {
    size_t references;
    mk_queue *queue;
    mk_source source;
    mk_program *program;
    mk_arena arena;
} mk_raw_program;

/* Compiles the text for the queue's device. */
mk_raw_program *mk_raw_program_new(mk_queue *queue, const char *text, const char *options, mk_error *error);
void mk_raw_program_release(mk_raw_program *program); /* takes NULL */
/* A kernel of the program's text with more appended. Frees `more`. */
mk_entry *mk_raw_program_extend(const mk_raw_program *program, mk_text *more, const char *name, mk_error *error);

/* The caller's account of a kernel's parameters. On OpenCL any of them may be NULL, and the last ones missing. */
typedef struct {
    const mk_type *const *types; /* NULL if there is none */
    size_t count;
} mk_declaration;

mk_kernel *mk_raw_kernel(mk_raw_program *program, const char *name, mk_declaration declared, mk_error *error);

/* prototype.c. These fill the kernel's parameters, in the arena. `spellings` receives each type as the source has it,
 * or for a pointer the type of its elements. */
bool mk_read_prototype(const mk_raw_program *program, mk_kernel *kernel, mk_declaration declared,
                       const char ***spellings, mk_arena *arena, mk_error *error);
bool mk_declare_prototype(mk_kernel *kernel, mk_declaration declared, mk_arena *arena, mk_error *error);

#endif
