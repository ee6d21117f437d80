/* OpenCL programs and their kernels. */
#include <string.h>
#include <unistd.h>

#include "runtime/opencl/opencl.h"

static bool fail_build(const mk_cl_device *own, cl_program program, const mk_source *source, cl_int status,
                       mk_error *error) {
    size_t size = 0;
    clGetProgramBuildInfo(program, own->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = mk_allocate(size + 1, error);
    if (!log) return false;
    clGetProgramBuildInfo(program, own->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    if (status == CL_INVALID_BUILD_OPTIONS)
        mk_fail(error, "%s does not compile: the driver refuses the options '%s'", source->name, source->options);
    else if (*log)
        mk_fail_compile(error, source, log);
    else
        mk_cl_check(status, "clBuildProgram", error);
    mk_free(log);
    return false;
}

/* Releases the program if it does not build. */
static cl_program finish_program(const mk_cl_device *own, cl_program program, const mk_source *source,
                                 mk_error *error) {
    mk_text text = {0};
    mk_text_format(&text, "%s %s", own->flags, source->options);
    char *options = mk_text_take(&text, error);
    cl_int status = options ? clBuildProgram(program, 1, &own->id, options, NULL, NULL) : CL_OUT_OF_HOST_MEMORY;
    mk_free(options);
    if (status == CL_SUCCESS) return program;
    fail_build(own, program, source, status, error);
    clReleaseProgram(program);
    return NULL;
}

static const char *space_name(cl_kernel_arg_address_qualifier space) {
    switch (space) {
    case CL_KERNEL_ARG_ADDRESS_GLOBAL: return mk_address_space_name(MK_SPACE_GLOBAL);
    case CL_KERNEL_ARG_ADDRESS_LOCAL: return mk_address_space_name(MK_SPACE_LOCAL);
    case CL_KERNEL_ARG_ADDRESS_CONSTANT: return mk_address_space_name(MK_SPACE_CONSTANT);
    default: return mk_address_space_name(MK_SPACE_PRIVATE);
    }
}

static bool describe_kernel(cl_kernel kernel, mk_text *notes, mk_error *error) {
    char name[1024], type[1024];
    cl_uint count = 0;
    cl_int status = clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    if (!status) status = clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    if (!status) mk_text_format(notes, "%s\n", name);
    for (cl_uint i = 0; i < count && !status; i++) {
        cl_kernel_arg_address_qualifier space;
        cl_kernel_arg_type_qualifier qualifiers;
        status = clGetKernelArgInfo(kernel, i, CL_KERNEL_ARG_NAME, sizeof name, name, NULL);
        if (!status) status = clGetKernelArgInfo(kernel, i, CL_KERNEL_ARG_TYPE_NAME, sizeof type, type, NULL);
        if (!status)
            status = clGetKernelArgInfo(kernel, i, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space, NULL);
        if (!status)
            status = clGetKernelArgInfo(kernel, i, CL_KERNEL_ARG_TYPE_QUALIFIER, sizeof qualifiers, &qualifiers, NULL);
        if (!status)
            mk_text_format(notes, "\t%s %s %s %s\n", *name ? name : "_", space_name(space),
                           qualifiers & CL_KERNEL_ARG_TYPE_CONST ? "const" : "mutable", type);
    }
    return mk_cl_check(status, "clGetKernelArgInfo", error);
}

/* A program loaded from a binary need not know its parameters, so they are written down now. */
static bool describe_kernels(cl_program program, mk_text *notes, mk_error *error) {
    cl_uint count = 0;
    if (!mk_cl_check(clCreateKernelsInProgram(program, 0, NULL, &count), "clCreateKernelsInProgram", error))
        return false;
    if (!count) return true;
    cl_kernel *kernels = mk_allocate(count * sizeof(cl_kernel), error);
    bool ok = kernels &&
              mk_cl_check(clCreateKernelsInProgram(program, count, kernels, NULL), "clCreateKernelsInProgram", error);
    for (cl_uint i = 0, made = ok ? count : 0; i < made; i++) {
        ok = ok && describe_kernel(kernels[i], notes, error);
        clReleaseKernel(kernels[i]);
    }
    mk_free(kernels);
    return ok;
}

/* On PoCL this adds 60 ms to a cold build, and saves each later process 30 ms of the 32 that its own cache takes. */
static void save_binary(cl_program program, mk_text *binary) {
    size_t size = 0;
    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    char *bytes = size ? mk_allocate(size, &(mk_error){0}) : NULL;
    if (bytes && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL) == CL_SUCCESS)
        mk_text_append(binary, bytes, size);
    mk_free(bytes);
}

void *mk_cl_build(const mk_device *device, const mk_source *source, mk_products *products, mk_error *error) {
    const mk_cl_device *own = (const mk_cl_device *)device;
    /* NVIDIA's own cache looks only at the text, so text that includes files is made to differ each time. */
    mk_text ending = {0};
    mk_text_add(&ending, "\n");
    if (mk_source_includes_files(source, device)) mk_text_format(&ending, "\n// %d %a\n", (int)getpid(), mk_now());
    char *last = mk_text_take(&ending, error);
    if (!last) return NULL;
    cl_int status;
    cl_program program =
        clCreateProgramWithSource(own->context, 2, (const char *[]){source->text, last}, NULL, &status);
    mk_free(last);
    if (!mk_cl_check(status, "clCreateProgramWithSource", error) || !finish_program(own, program, source, error))
        return NULL;
    if (strstr(source->options, MK_DESCRIBE_KERNELS) && !describe_kernels(program, &products->notes, error)) {
        clReleaseProgram(program);
        return NULL;
    }
    if (products->wants_binary) save_binary(program, &products->binary);
    return program;
}

void *mk_cl_load(const mk_device *device, const mk_source *source, const char *binary, size_t size, mk_error *error) {
    const mk_cl_device *own = (const mk_cl_device *)device;
    cl_int status;
    cl_program program =
        clCreateProgramWithBinary(own->context, 1, &own->id, &size, (const unsigned char **)&binary, NULL, &status);
    return mk_cl_check(status, "clCreateProgramWithBinary", error) ? finish_program(own, program, source, error) : NULL;
}

void mk_cl_unload(const mk_device *device, void *module) {
    (void)device;
    clReleaseProgram(module);
}

static mk_cl_entry *wrap_kernel(cl_kernel kernel, cl_device_id id, mk_error *error) {
    cl_uint count = 0;
    size_t largest = 0, required[3] = {0};
    cl_ulong local = 0;
    cl_int status = clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    if (!status)
        status = clGetKernelWorkGroupInfo(kernel, id, CL_KERNEL_WORK_GROUP_SIZE, sizeof largest, &largest, NULL);
    if (!status)
        status =
            clGetKernelWorkGroupInfo(kernel, id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof required, required, NULL);
    if (!status) status = clGetKernelWorkGroupInfo(kernel, id, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local, NULL);
    if (!mk_cl_check(status, "clGetKernelWorkGroupInfo", error)) return NULL;
    mk_cl_entry *entry = mk_allocate(sizeof *entry + count * sizeof *entry->arguments, error);
    if (!entry) return NULL;
    entry->head.entry = (mk_entry){.largest_group = (int64_t)largest, .static_local_memory = local};
    for (int i = 0; i < 3; i++) entry->head.entry.required_local_size[i] = (int64_t)required[i];
    entry->kernel = kernel;
    entry->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    entry->argument_count = count;
    return entry;
}

mk_entry_head *mk_cl_new_entry(const mk_device *device, void *module, const char *name, mk_error *error) {
    cl_int status;
    cl_kernel kernel = clCreateKernel(module, name, &status);
    if (!mk_cl_check(status, "clCreateKernel", error)) return NULL;
    mk_cl_entry *entry = wrap_kernel(kernel, ((const mk_cl_device *)device)->id, error);
    if (!entry) clReleaseKernel(kernel);
    return (mk_entry_head *)entry;
}

void mk_cl_free_entry(mk_entry_head *entry) {
    clReleaseKernel(((mk_cl_entry *)entry)->kernel);
    mk_free(entry);
}
