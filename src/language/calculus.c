// Vector calculus in Cartesian and axisymmetric cylindrical coordinates.
//
// In cylindrical coordinates the axes are r and z, and vectors have the components (r, θ, z). No component depends on
// θ, but the basis does, which gives the connection terms: ∂e_r/∂θ = e_θ and ∂e_θ/∂θ = −e_r.
#include "language/calculus.h"

#include "language/complex.h"

constexpr int MAX_REDUCTIONS = 1000;

// The components of a vector in cylindrical coordinates.
enum { RADIAL, AZIMUTHAL, AXIAL };

static int get_direction_count(const Scope *scope) {
  return scope->problem->cylindrical ? 3 : problem_get_dimension(scope->problem);
}

// Returns the axis of a vector component, or -1 if nothing varies in that `direction`.
static int get_direction_axis(const Scope *scope, int direction) {
  if (!scope->problem->cylindrical || direction == RADIAL) return direction;
  return direction == AXIAL && problem_get_dimension(scope->problem) > 1 ? 1 : -1;
}

static bool check_space_axes(const Scope *scope, const Syntax *use) {
  const char *suffix = use->kind == SYNTAX_CALL ? "()" : "";
  if (!scope->axes_ready)
    return error_set_at(scope->error, use->location, "the limits of axes cannot use %s%s", use->name, suffix);
  return problem_get_dimension(scope->problem) > 0 ||
         error_set_at(scope->error, use->location, "%s%s acts on the space axes, and there is no -domain", use->name,
                      suffix);
}

static bool check_tensor_argument(const Scope *scope, const Syntax *call, Value argument) {
  if (!check_space_axes(scope, call)) return false;
  const int sizes[] = {1, 3, 9};
  return !scope->problem->cylindrical ||
         (argument.size == sizes[argument.rank] && (argument.rank < 2 || argument.columns == 3)) ||
         value_raise_argument_error(scope, call, "three components, along r, around the axis and along z", argument);
}

// Returns what the rotation of the basis adds to ∂/∂θ of component `index` of `tensor`.
static Expr build_connection_term(Scope *scope, Value tensor, int index) {
  Expr sum = expr_constant(scope->graph, 0);
  for (int tensor_index = 0, stride = 1; tensor_index < tensor.rank; tensor_index++, stride *= 3) {
    if (index / stride % 3 == RADIAL)
      sum = expr_subtract(scope->graph, sum, value_get_component(tensor, index + stride));
    if (index / stride % 3 == AZIMUTHAL) sum = expr_add(scope->graph, sum, value_get_component(tensor, index - stride));
  }
  return sum;
}

// Sets `e` to component `index` of the derivative of `tensor` in `direction`.
static bool build_covariant_derivative(Scope *scope, Location location, Value tensor, int index, int direction,
                                       Expr *e) {
  Value derivative = value_from_number(scope, 0);
  const int axis = get_direction_axis(scope, direction);
  if (axis >= 0 &&
      !value_differentiate(scope, location, value_from_scalar(value_get_component(tensor, index)), axis, &derivative))
    return false;
  *e = axis < 0 && direction == AZIMUTHAL
           ? expr_divide(scope->graph, build_connection_term(scope, tensor, index), expr_axis(scope->graph, 0))
           : derivative.scalar;
  return true;
}

static bool build_gradient(Scope *scope, const Syntax *call, Value argument, Value *value) {
  const int count = get_direction_count(scope);
  if (argument.rank == 2) return value_raise_argument_error(scope, call, "a scalar or a vector", argument);
  Expr *components = value_allocate(scope, call->location, argument.rank + 1, argument.size, count, value);
  if (!components) return false;
  for (int i = 0; i < value->size; i++) {
    if (!build_covariant_derivative(scope, call->location, argument, i / count, i % count, &components[i]))
      return false;
  }
  return true;
}

static bool build_divergence(Scope *scope, const Syntax *call, Value flux, Value *value) {
  const int count = get_direction_count(scope);
  Expr term;
  if ((flux.rank == 2 ? flux.columns : flux.size) != count) {
    return error_set_at(scope->error, call->location,
                        "div() needs %s of %d components, one for each space axis, not %d",
                        flux.rank == 2 ? "rows" : "a vector", count, flux.rank == 2 ? flux.columns : flux.size);
  }
  Expr *components = value_allocate(scope, call->location, flux.rank == 2, flux.size / count, 1, value);
  if (!components) return false;
  for (int i = 0; i < flux.size; i++) {
    if (!build_covariant_derivative(scope, call->location, flux, i, i % count, &term)) return false;
    components[i / count] = i % count ? expr_add(scope->graph, components[i / count], term) : term;
  }
  return true;
}

// diff(e, axis) or diff(e, axis, order).
bool call_diff(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  const Location axis_location = call->children[1]->location,
                 order_location = call->children[call->count - 1]->location;
  Expr variable;
  int axis, order = 1;
  if (!value_convert_to_scalar(scope, axis_location, arguments[1], "the axis of diff()", &variable)) return false;
  if (!expr_is_axis(scope->graph, variable, &axis) || variable == scope->imaginary)
    return error_set_at(scope->error, axis_location, "the second argument of diff() must be an axis");
  if (call->count == 3 && !value_convert_to_integer(scope, order_location, arguments[2], "the order of diff()", &order))
    return false;
  if (order < 0 || order > EXPR_MAX_ORDER)
    return error_set_at(scope->error, order_location, "the order of diff() must be from 0 to %d", EXPR_MAX_ORDER);
  *value = arguments[0];
  for (int i = 0; i < order; i++) {
    if (!value_differentiate(scope, call->location, *value, axis, value)) return false;
  }
  return true;
}

bool call_grad(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return check_tensor_argument(scope, call, arguments[0]) && build_gradient(scope, call, arguments[0], value);
}

bool call_div(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return check_tensor_argument(scope, call, arguments[0]) && build_divergence(scope, call, arguments[0], value);
}

bool call_lap(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return call_grad(scope, call, arguments, value) && build_divergence(scope, call, *value, value);
}

// In 2-D the curl of a vector is a scalar, and the curl of a scalar is a vector.
bool call_curl(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  Graph *graph = scope->graph;
  const Value argument = arguments[0];
  Value jacobian;
  if (!check_tensor_argument(scope, call, argument)) return false;
  const int count = get_direction_count(scope);
  if (count < 2 || count > 3) return error_set_at(scope->error, call->location, "curl() needs two or three space axes");
  if (!(argument.rank == 1 && argument.size == count) && !(argument.rank == 0 && count == 2))
    return value_raise_argument_error(scope, call, "a vector with a component for each space axis", argument);
  if (!build_gradient(scope, call, argument, &jacobian)) return false;
  if (argument.rank == 0) {
    Expr *components = scope_allocate_vector(scope, 2, value);
    components[0] = value_get_component(jacobian, 1);
    components[1] = expr_subtract(graph, expr_constant(graph, 0), value_get_component(jacobian, 0));
    return true;
  }
  Expr *components = value_allocate_like(scope, count == 3 ? argument : value_from_scalar(EXPR_NONE), value);
  for (int i = 0; i < value->size; i++) {
    const int j = count == 3 ? (i + 1) % 3 : 0, k = (j + 1) % 3;
    components[i] = expr_subtract(graph, value_get_component(jacobian, k * count + j),
                                  value_get_component(jacobian, j * count + k));
  }
  return true;
}

bool call_dn(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return check_space_axes(scope, call) && value_differentiate(scope, call->location, arguments[0], EXPR_NORMAL, value);
}

// The component of the normal along x is dn(x).
bool calculus_build_normal(Scope *scope, const Syntax *name, Value *value) {
  if (!check_space_axes(scope, name)) return false;
  Expr *components = scope_allocate_vector(scope, get_direction_count(scope), value);
  for (int i = 0; i < value->size; i++) {
    const int axis = get_direction_axis(scope, i);
    components[i] = axis < 0 ? expr_constant(scope->graph, 0)
                             : expr_defer_derivative(scope->graph, expr_axis(scope->graph, axis), EXPR_NORMAL);
  }
  return true;
}

// Records the reduction of `e` and returns its leaf. An axisymmetric integrand includes the Jacobian 2πr.
static Expr register_reduction(Scope *scope, ReductionCall reduction_call, Expr e) {
  Graph *graph = scope->graph;
  if (expr_is_zero(graph, e)) return e;
  const bool is_axisymmetric = scope->problem->cylindrical && reduction_call.kind == REDUCTION_INTEGRAL;
  reduction_call.e =
      is_axisymmetric
          ? expr_multiply(graph, expr_multiply(graph, expr_constant(graph, 2 * G_PI), expr_axis(graph, 0)), e)
          : e;
  g_array_append_val(scope->reduction_calls, reduction_call);
  return expr_unknown(graph, scope->problem->unknown_count + (int)scope->reduction_calls->len - 1);
}

static bool build_reduction(Scope *scope, const Syntax *call, ReductionKind kind, Value argument, Value *value) {
  Value parts[2];
  if (!check_space_axes(scope, call) || !value_split_complex(scope, call->location, argument, parts)) return false;
  if (problem_get_dimension(scope->problem) < scope->problem->space_count)
    return error_set_at(scope->error, call->location, "%s() cannot be used with a -parameter", call->name);
  const ReductionCall reduction_call = {kind, .selector = call->count > 1 ? call->children[1] : nullptr,
                                        .location = call->location};
  if (reduction_call.kind != REDUCTION_INTEGRAL && !value_is_zero(scope, parts[1]))
    return error_set_at(scope->error, call->location, "%s() needs a real argument", call->name);
  Expr *components = value_allocate_like(scope, argument, value);
  for (int i = 0; i < argument.size; i++) {
    const Expr real = register_reduction(scope, reduction_call, value_get_component(parts[0], i));
    components[i] =
        complex_join(scope, real, register_reduction(scope, reduction_call, value_get_component(parts[1], i)));
  }
  return scope->reduction_calls->len <= MAX_REDUCTIONS ||
         error_set_at(scope->error, call->location, "a problem may have at most %d integrals and extrema",
                      MAX_REDUCTIONS);
}

bool call_integral(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return build_reduction(scope, call, REDUCTION_INTEGRAL, arguments[0], value);
}

bool call_maximum(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return build_reduction(scope, call, REDUCTION_MAXIMUM, arguments[0], value);
}

bool call_minimum(Scope *scope, const Syntax *call, const Value *arguments, Value *value) {
  return build_reduction(scope, call, REDUCTION_MINIMUM, arguments[0], value);
}
