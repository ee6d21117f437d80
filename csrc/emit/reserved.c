/* Names that some dialect has taken. One list serves all three, so a kernel's names are the same in each. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "emit/dialect.h"

/* Keywords, types, macros, and the functions that printed code calls. */
static const char *everywhere[] = {"alignas",
                                   "alignof",
                                   "and",
                                   "and_eq",
                                   "asm",
                                   "auto",
                                   "bitand",
                                   "bitor",
                                   "blockDim",
                                   "blockIdx",
                                   "bool",
                                   "break",
                                   "case",
                                   "catch",
                                   "char",
                                   "class",
                                   "co_await",
                                   "co_return",
                                   "co_yield",
                                   "compl",
                                   "complex",
                                   "concept",
                                   "const",
                                   "const_cast",
                                   "consteval",
                                   "constexpr",
                                   "constinit",
                                   "continue",
                                   "decltype",
                                   "default",
                                   "defined",
                                   "delete",
                                   "dim3",
                                   "do",
                                   "double",
                                   "dynamic_cast",
                                   "else",
                                   "enum",
                                   "errno",
                                   "explicit",
                                   "export",
                                   "extern",
                                   "fabs",
                                   "false",
                                   "float",
                                   "for",
                                   "friend",
                                   "goto",
                                   "gridDim",
                                   "i386",
                                   "if",
                                   "imaginary",
                                   "inline",
                                   "int",
                                   "linux",
                                   "long",
                                   "math_errhandling",
                                   "memcpy",
                                   "mutable",
                                   "namespace",
                                   "new",
                                   "noexcept",
                                   "not",
                                   "not_eq",
                                   "nullptr",
                                   "operator",
                                   "or",
                                   "or_eq",
                                   "printf",
                                   "private",
                                   "protected",
                                   "public",
                                   "register",
                                   "reinterpret_cast",
                                   "requires",
                                   "restrict",
                                   "return",
                                   "short",
                                   "signed",
                                   "sizeof",
                                   "static",
                                   "static_assert",
                                   "static_cast",
                                   "stderr",
                                   "stdin",
                                   "stdout",
                                   "struct",
                                   "switch",
                                   "template",
                                   "this",
                                   "threadIdx",
                                   "thread_local",
                                   "throw",
                                   "true",
                                   "try",
                                   "typedef",
                                   "typeid",
                                   "typename",
                                   "typeof",
                                   "uint",
                                   "ulong",
                                   "union",
                                   "unix",
                                   "unsigned",
                                   "ushort",
                                   "using",
                                   "virtual",
                                   "void",
                                   "volatile",
                                   "warpSize",
                                   "while",
                                   "xor",
                                   "xor_eq",
                                   "L_tmpnam",
                                   "L_ctermid",
                                   "L_cuserid",
                                   "P_tmpdir"};

/* Those that only OpenCL C has. */
static const char *in_opencl[] = {"barrier",   "clz",         "constant", "generic",   "global",   "half",
                                  "kernel",    "kernel_exec", "local",    "mem_fence", "pipe",     "quad",
                                  "read_only", "read_write",  "uchar",    "uniform",   "vec_step", "write_only",
                                  "any",       "select",      "longlong", "ulonglong"};

/* The rest of the standard libraries. */
static const char *at_top[] = {
    "abort",      "abs_diff",    "acospi",         "add_sat",    "all",         "alloca",
    "asinpi",     "assert",      "atan2pi",        "atanpi",     "bcmp",        "bcopy",
    "bitselect",  "bzero",       "cabs",           "cacos",      "cacosh",      "calloc",
    "carg",       "casin",       "casinh",         "catan",      "catanh",      "ccos",
    "ccosh",      "cexp",        "cimag",          "clamp",      "clearerr",    "clock",
    "clock64",    "clog",        "cospi",          "cpow",       "cproj",       "creal",
    "cross",      "csin",        "csinh",          "csqrt",      "ctan",        "ctanh",
    "ctz",        "degrees",     "distance",       "dot",        "dprintf",     "drem",
    "erfcinv",    "erfcx",       "erfinv",         "exit",       "exp10",       "fclose",
    "fdim",       "fdivide",     "feof",           "ferror",     "fflush",      "ffs",
    "fgetc",      "fgets",       "fileno",         "finite",     "fopen",       "fork",
    "fpclassify", "fprintf",     "fputc",          "fputs",      "fract",       "fread",
    "free",       "frexp",       "fscanf",         "fseek",      "ftell",       "fwrite",
    "gamma",      "getc",        "getchar",        "getline",    "gets",        "gettext",
    "getw",       "hadd",        "ilogb",          "imaxabs",    "index",       "isalnum",
    "isalpha",    "isascii",     "isblank",        "iscntrl",    "isdigit",     "isequal",
    "isgraph",    "isgreater",   "isgreaterequal", "isless",     "islessequal", "islessgreater",
    "islower",    "isnormal",    "isnotequal",     "isordered",  "isprint",     "ispunct",
    "isspace",    "isunordered", "isupper",        "isxdigit",   "j0",          "j1",
    "jn",         "labs",        "ldexp",          "length",     "llabs",       "llmax",
    "llmin",      "llrint",      "llround",        "logb",       "lrint",       "lround",
    "mad",        "mad24",       "mad_hi",         "mad_sat",    "main",        "malloc",
    "maxmag",     "memchr",      "memcmp",         "memmove",    "memset",      "minmag",
    "mix",        "modf",        "mul24",          "nan",        "nearbyint",   "nextafter",
    "nexttoward", "norm",        "norm3d",         "norm4d",     "normalize",   "normcdf",
    "normcdfinv", "perror",      "popen",          "pow10",      "pown",        "powr",
    "prefetch",   "putc",        "putchar",        "puts",       "putw",        "radians",
    "rcbrt",      "realloc",     "remove",         "remquo",     "rename",      "rewind",
    "rhadd",      "rhypot",      "rindex",         "rnorm",      "rootn",       "rotate",
    "roundeven",  "saturate",    "scalb",          "scalbln",    "scalbn",      "scanf",
    "setbuf",     "shuffle",     "shuffle2",       "sign",       "signgam",     "significand",
    "sincos",     "sincospi",    "sinpi",          "smoothstep", "snprintf",    "sprintf",
    "sscanf",     "std",         "step",           "strcat",     "strchr",      "strcmp",
    "strcpy",     "strcspn",     "strdup",         "strlen",     "strncat",     "strncmp",
    "strncpy",    "strnlen",     "strpbrk",        "strrchr",    "strspn",      "strstr",
    "sub_sat",    "tanpi",       "tmpfile",        "toascii",    "tolower",     "toupper",
    "umax",       "umin",        "ungetc",         "upsample",   "va_list",     "y0",
    "y1",         "yn"};

static const char *const prefixes[] = {"as_",     "atom_",       "atomic",     "cl_",        "cles_",    "convert_",
                                       "cuda",    "get_global_", "get_group_", "get_local_", "get_num_", "image1d",
                                       "image2d", "image3d",     "omp_",       "vload",      "vstore"};
static const char *const prefixes_at_top[] = {"async_",  "fast_", "get_",       "half_",       "make_",
                                              "native_", "read_", "sub_group_", "work_group_", "write_"};

static const char *operations[MK_OP_COUNT];
static size_t operation_count;

static int compare(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void sort_lists(void) {
    for (mk_op op = MK_ABS; op <= MK_SIGNBIT; op++) operations[operation_count++] = mk_ops[op].name;
    qsort(operations, operation_count, sizeof *operations, compare);
    qsort(everywhere, MK_COUNT(everywhere), sizeof *everywhere, compare);
    qsort(in_opencl, MK_COUNT(in_opencl), sizeof *in_opencl, compare);
    qsort(at_top, MK_COUNT(at_top), sizeof *at_top, compare);
}

static bool has_prefix(const char *name, const char *const *list, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (*name == *list[i] && !strncmp(name, list[i], strlen(list[i]))) return true;
    return false;
}

bool mk_is_keyword(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, sort_lists);
    return bsearch(&name, everywhere, MK_COUNT(everywhere), sizeof name, compare);
}

static bool is_listed(const char *name, bool at_file_scope) {
    return mk_is_keyword(name) || bsearch(&name, in_opencl, MK_COUNT(in_opencl), sizeof name, compare) ||
           bsearch(&name, operations, operation_count, sizeof name, compare) ||
           (at_file_scope && bsearch(&name, at_top, MK_COUNT(at_top), sizeof name, compare));
}

/* sqrtf and float4: a listed name with a suffix for its type or its lanes. */
static bool is_suffixed(const char *name, size_t length, bool at_file_scope) {
    char stem[32];
    size_t digits = 0;
    while (digits < length && name[length - 1 - digits] >= '0' && name[length - 1 - digits] <= '9') digits++;
    if (length >= sizeof stem || (!digits && name[length - 1] != 'f' && name[length - 1] != 'l')) return false;
    length -= MK_MAX(digits, 1);
    memcpy(stem, name, length);
    stem[length] = '\0';
    return is_listed(stem, at_file_scope && !digits);
}

bool mk_is_reserved(const char *name, bool at_file_scope) {
    size_t length = strlen(name);
    if (length < 2) return false;
    /* Capitals are where the headers keep their macros. */
    if (length > 2 && !strpbrk(name, "abcdefghijklmnopqrstuvwxyz")) return true;
    if (!strcmp(name + length - 2, "_t") || !strncmp(name, "CLK_", 4) || !strncmp(name, "M_", 2) ||
        has_prefix(name, prefixes, MK_COUNT(prefixes)))
        return true;
    if (at_file_scope && has_prefix(name, prefixes_at_top, MK_COUNT(prefixes_at_top))) return true;
    return is_listed(name, at_file_scope) || is_suffixed(name, length, at_file_scope);
}
