/* Lua raises through __longjmp_chk. ThreadSanitizer follows only the plain jump, and would lose track of the stack. */
#include <setjmp.h>

void __longjmp_chk(jmp_buf place, int value);

void __longjmp_chk(jmp_buf place, int value) {
    longjmp(place, value);
}
