/* Compiles a CUDA source file with NVRTC, which needs no GPU, and prints all that it says. Exits with 77 if there is no
 * NVRTC. */
#include <dlfcn.h>
#include <stdio.h>

#define LOAD(name, ...)       \
    int (*name)(__VA_ARGS__); \
    *(void **)&(name) = dlsym(library, #name)

int main(void) {
    static char text[1 << 24], said[1 << 24];
    void *library = dlopen("libnvrtc.so.13", RTLD_NOW), *program;
    if (!library) library = dlopen("libnvrtc.so.12", RTLD_NOW);
    if (!library) return 77;
    LOAD(nvrtcCreateProgram, void **, const char *, const char *, int, void *, void *);
    LOAD(nvrtcCompileProgram, void *, int, const char *const *);
    LOAD(nvrtcGetProgramLog, void *, char *);
    text[fread(text, 1, sizeof text - 1, stdin)] = '\0';
    nvrtcCreateProgram(&program, text, "kernel.cu", 0, NULL, NULL);
    int status = nvrtcCompileProgram(program, 1, (const char *const[]){"-arch=sm_90"});
    nvrtcGetProgramLog(program, said);
    fputs(said, stdout);
    return status;
}
