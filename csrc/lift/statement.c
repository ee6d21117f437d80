/* Statements, and the variables of a function's activation. */
#include "lift/lifter.h"

cell *mk_lift_cell(lifter *l, const lua_variable *variable) {
    cell **made = &l->frame->cells[variable->index];
    if (*made || !(*made = mk_lift_allocate(l, 1, sizeof **made))) return *made;
    (*made)->name = variable->name;
    if (variable->definitions > 1 || variable->is_shared) (*made)->site = mk_lift_site(l, l->context, variable, 0);
    return *made;
}

void mk_lift_define(lifter *l, const lua_expression *local, const value *v) {
    if (local->variable->uses)
        mk_lift_assign(l, mk_lift_cell(l, local->variable), v);
    else
        mk_lift_discard(l, v);
}

static void assign(lifter *l, const lua_statement *statement) {
    int count = statement->target_count;
    const lua_expression *expression = statement->operands[0];
    values results = count == 1 ? VALUES(mk_lift_evaluate(l, expression, statement->targets[0]->variable->name))
                                : mk_lift_evaluate_many(l, expression, count, NULL);
    mk_lift_locate(l, statement->line);
    for (int i = 0; i < count; i++) mk_lift_define(l, statement->targets[i], mk_lift_nth(results, i));
}

static void set_upvalue(lifter *l, const lua_statement *statement) {
    const lua_expression *upvalue = statement->operands[0];
    const value *callee = l->frame->callee, *v = mk_lift_evaluate(l, statement->operands[1], upvalue->name);
    cell *to = callee->kind == VALUE_CLOSURE ? callee->site->captures[upvalue->index].cell : NULL;
    mk_lift_locate(l, statement->line);
    if (!to) mk_lift_refuse_outside(l, upvalue->name);
    mk_lift_note_store(l, v);
    mk_lift_assign(l, to, v);
}

static void conditional(lifter *l, const lua_statement *statement) {
    mk_node *condition = mk_lift_condition(l, statement->operands[0]);
    mk_lift_locate(l, statement->line);
    if (condition && condition->op == MK_CONSTANT) {
        mk_lift_block(l, condition->integer ? statement->body : statement->otherwise);
        return;
    }
    branch arms = mk_lift_then(l, condition);
    mk_lift_block(l, statement->body);
    mk_lift_else(l, &arms, NO_VALUES);
    mk_lift_block(l, statement->otherwise);
    mk_lift_end(l, &arms, NO_VALUES, NULL);
}

static void labeled(lifter *l, const lua_statement *statement) {
    target end;
    scope entered = mk_lift_open_label(l, &end, "skip");
    end.syntax = statement;
    end.outer = l->frame->targets;
    l->frame->targets = &end;
    mk_lift_block(l, statement->body);
    l->frame->targets = end.outer;
    mk_lift_close_label(l, &end, entered);
}

static void with_operands(lifter *l, const lua_statement *statement) {
    int wanted = statement->kind == STATEMENT_RETURN ? l->frame->wanted : ALL_RESULTS;
    values operands = mk_lift_evaluate_list(l, statement->operands, statement->count, wanted);
    mk_lift_locate(l, statement->line);
    if (statement->kind == STATEMENT_RETURN)
        mk_lift_return(l, operands);
    else if (statement->kind == STATEMENT_STORE)
        mk_lift_store(l, mk_lift_nth(operands, 0), mk_lift_nth(operands, 1), mk_lift_nth(operands, 2));
    else if (operands.count > 0)
        mk_lift_fill(l, operands.items[0], (values){operands.items + 1, operands.count - 1}, statement->count - 1);
}

static void translate(lifter *l, const lua_statement *statement) {
    target *to = l->frame->targets;
    mk_lift_locate(l, statement->line);
    switch (statement->kind) {
    case STATEMENT_ASSIGN: assign(l, statement); break;
    case STATEMENT_SET_UPVALUE: set_upvalue(l, statement); break;
    case STATEMENT_IF: conditional(l, statement); break;
    case STATEMENT_FOR:
    case STATEMENT_FOR_IN:
    case STATEMENT_LOOP: mk_lift_loop(l, statement); break;
    case STATEMENT_BREAK: mk_lift_jump(l, l->frame->break_target); break;
    case STATEMENT_CONTINUE: mk_lift_jump(l, l->frame->continue_target); break;
    case STATEMENT_LABELED: labeled(l, statement); break;
    case STATEMENT_LEAVE:
        while (to->syntax != statement->label) to = to->outer;
        mk_lift_jump(l, to);
        break;
    default: with_operands(l, statement);
    }
}

void mk_lift_block(lifter *l, const lua_statement *first) {
    for (; first && l->is_reachable && mk_lift_descend(l); first = first->next) {
        translate(l, first);
        l->depth--;
    }
}
