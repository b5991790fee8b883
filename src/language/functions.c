// The built-in functions are the named operations of expr/operations.h, and those composed from them in FUNCTIONS.
#include "language/functions.h"

#include <string.h>

#include "language/calculus.h"
#include "language/complex.h"
#include "language/random_field.h"
#include "language/tensors.h"

// ceil(a) = -floor(-a)
static bool call_ceil(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  const Value zero = value_from_number(scope, 0);
  return value_apply_binary(scope, call->location, OPERATION_SUBTRACT, zero, arguments[0], value) &&
         value_apply(scope, call->location, OPERATION_FLOOR, value, value) &&
         value_apply_binary(scope, call->location, OPERATION_SUBTRACT, zero, *value, value);
}

// mod(a, b) = a - b*floor(a/b)
static bool call_mod(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return value_apply(scope, call->location, OPERATION_DIVIDE, arguments, value) &&
         value_apply(scope, call->location, OPERATION_FLOOR, value, value) &&
         value_apply_binary(scope, call->location, OPERATION_MULTIPLY, arguments[1], *value, value) &&
         value_apply_binary(scope, call->location, OPERATION_SUBTRACT, arguments[0], *value, value);
}

// inside(group) is the predicate 0 < indicator of a physical group of the -mesh.
static bool call_inside(Scope *scope, const Syntax *call, const Value *, Value *value) {
  if (!scope->problem->mesh_groups || !scope->axes_ready || call->children[0]->kind != SYNTAX_NAME) {
    return error_set_at(scope->error, call->location, "inside() takes the name of a physical group of a -mesh");
  }
  Expr leaf;
  scope->problem->has_materials = true;
  return scope_get_mesh_group(scope, call->children[0], &leaf) &&
         value_apply_binary(scope, call->location, OPERATION_LESS, value_from_number(scope, 0), value_from_scalar(leaf),
                            value);
}

// These take precedence over an operation of the same name.
static const BuiltinFunction FUNCTIONS[] = {
    {"if", 3, 3, .kind = FUNCTION_CONDITIONAL},
    {"min", 2, G_MAXINT, FUNCTION_FOLD, .operation = OPERATION_MIN},
    {"max", 2, G_MAXINT, FUNCTION_FOLD, .operation = OPERATION_MAX},
    {"pow", 2, 2, FUNCTION_OPERATION, .operation = OPERATION_POWER},
    {"ceil", 1, 1, .primitive = call_ceil},
    {"mod", 2, 2, .primitive = call_mod},
    {"sum", 1, 2, FUNCTION_SERIES, .operation = OPERATION_ADD},
    {"prod", 1, 2, FUNCTION_SERIES, .operation = OPERATION_MULTIPLY},
    {"dot", 2, 2, .primitive = call_dot},
    {"diff", 2, 3, .primitive = call_diff},
    {"grad", 1, 1, .primitive = call_grad},
    {"dn", 1, 1, .primitive = call_dn},
    {"div", 1, 1, .primitive = call_div},
    {"lap", 1, 1, .primitive = call_lap},
    {"curl", 1, 1, .primitive = call_curl},
    {"each", 2, 2, .kind = FUNCTION_COMPREHENSION},
    {"transpose", 1, 1, .primitive = call_transpose},
    {"trace", 1, 1, .primitive = call_trace},
    {"eye", 1, 1, .primitive = call_eye},
    {"cross", 2, 2, .primitive = call_cross},
    {"abs", 1, 1, .primitive = call_abs},
    {"re", 1, 1, .primitive = call_re},
    {"im", 1, 1, .primitive = call_im},
    {"conj", 1, 1, .primitive = call_conj},
    {"random", 2, 2, .primitive = call_random},
    {"inside", 1, 1, .primitive = call_inside, .unevaluated_argument = 1},
    {"integral", 1, 2, .primitive = call_integral, .unevaluated_argument = 2},
    {"maximum", 1, 2, .primitive = call_maximum, .unevaluated_argument = 2},
    {"minimum", 1, 2, .primitive = call_minimum, .unevaluated_argument = 2},
};

bool builtin_find(const char *name, BuiltinFunction *function) {
  for (size_t i = 0; i < G_N_ELEMENTS(FUNCTIONS); i++) {
    if (strcmp(FUNCTIONS[i].name, name) != 0) continue;
    *function = FUNCTIONS[i];
    return true;
  }
  for (Operation operation = 0; operation < OPERATION_COUNT; operation++) {
    const OperationInfo *info = &operation_info[operation];
    if (strcmp(info->name, name) != 0) continue;
    *function = (BuiltinFunction){info->name, info->arity, info->arity, FUNCTION_OPERATION, .operation = operation};
    return true;
  }
  return false;
}

void builtin_append_names(GPtrArray *names) {
  for (size_t i = 0; i < G_N_ELEMENTS(FUNCTIONS); i++) g_ptr_array_add(names, (char *)FUNCTIONS[i].name);
  for (int i = 0; i < OPERATION_COUNT; i++) {
    const OperationInfo *info = &operation_info[i];
    if (g_ascii_isalpha(info->name[0]) && info->kind != KIND_TEST) g_ptr_array_add(names, (char *)info->name);
  }
}
