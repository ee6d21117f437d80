/* `moonkern.terminal`: what the command needs beyond the core. It is a module of its own, since it loads libedit and
 * takes over a signal. */
#ifndef MK_COMMAND_TERMINAL_H
#define MK_COMMAND_TERMINAL_H

#include <lauxlib.h>
#include <stdbool.h>

/* From now on Ctrl-C outside a protected call only ends a read, and not the process. */
void mk_begin_session(void);
/* (the history's path or nil): an editor, or nothing if the input is not a terminal. */
int mk_new_editor(lua_State *L);

#endif
