#include "export/library.h"

#define EMBED(name, path)                                                                        \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"csrc/" path "\"\n.byte 0\n.popsection"); \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(mk_base_text, "export/library/base.h");
EMBED(mk_memory_text, "base/memory.h");
EMBED(mk_interval_text, "pass/interval.h");
EMBED(mk_group_size_text, "pass/group_size.h");
EMBED(mk_opencl_text, "export/library/opencl.h");
EMBED(mk_cuda_text, "export/library/cuda.h");
EMBED(mk_c_text, "export/library/c.h");
EMBED(mk_call_text, "export/library/call.h");
EMBED(mk_launch_text, "export/library/launch.h");

const char *mk_library_file(mk_dialect_id dialect, size_t index) {
    const char *const own[] = {
        [MK_DIALECT_OPENCL] = mk_opencl_text, [MK_DIALECT_CUDA] = mk_cuda_text, [MK_DIALECT_C] = mk_c_text};
    const char *const files[] = {mk_base_text, mk_memory_text, mk_interval_text, mk_group_size_text,
                                 own[dialect], mk_call_text,   mk_launch_text};
    return index < MK_COUNT(files) ? files[index] : NULL;
}
