#include "driver/method_registry.h"

extern const Method spline_method, pinn_method, hjb_method, fem_method;

constexpr int MAX_SPLINE_SPACE_AXES = 3;  // above this, the default is a network

#define NETWORK_OPTION_PATTERNS "-net_*", "-train_*", "-seed", "-device*", "-precision", "-tao_*"

typedef struct {
  const Method *method;
  const char *const *option_patterns;  // null-terminated globs of the method-specific options that it reads
  bool requires_control;               // whether it solves control problems only
} MethodRegistration;

static const MethodRegistration REGISTRY[] = {
    {&spline_method, (const char *const[]){"-spline_*", "-windows", "-tao_*", nullptr}, false},
    {&pinn_method, (const char *const[]){"-pinn_*", "-windows", NETWORK_OPTION_PATTERNS, nullptr}, false},
    {&hjb_method, (const char *const[]){"-hjb_*", NETWORK_OPTION_PATTERNS, nullptr}, true},
    {&fem_method, (const char *const[]){"-fem_*", "-snes_*", "-ts_*", nullptr}, false},
};

const Method *method_registry_find(const char *name) {
  for (size_t i = 0; i < G_N_ELEMENTS(REGISTRY); i++) {
    if (g_str_equal(REGISTRY[i].method->name, name)) return REGISTRY[i].method;
  }
  return nullptr;
}

const char **method_registry_list_names(void) {
  const char **names = g_new0(const char *, G_N_ELEMENTS(REGISTRY) + 1);
  for (size_t i = 0; i < G_N_ELEMENTS(REGISTRY); i++) names[i] = REGISTRY[i].method->name;
  return names;
}

const Method *method_registry_get_default(const Problem *problem) {
  if (problem->control) return &hjb_method;
  return problem->space_count <= MAX_SPLINE_SPACE_AXES ? &spline_method : &pinn_method;
}

void method_registry_complete_context(SolveContext *context) {
  context->default_method = method_registry_get_default(context->problem);
  context->verification_method = &spline_method;
}

const Method *method_registry_get_reference(void) { return &fem_method; }

bool method_registry_is_reference_mesh_fixed(const Options *options) {
  return options_is_set(options, "-fem_cells") || options_is_set(options, "-fem_refinements");
}

bool method_registry_is_foreign_option(const char *method_name, const char *option) {
  bool is_method_specific = false;
  for (size_t i = 0; i < G_N_ELEMENTS(REGISTRY); i++) {
    if (!option_matches_any(option, REGISTRY[i].option_patterns)) continue;
    if (g_str_equal(REGISTRY[i].method->name, method_name)) return false;
    is_method_specific = true;
  }
  return is_method_specific;
}

PetscErrorCode method_check_features(const Method *method, const SolveContext *context, const char *option) {
  const unsigned required = problem_get_features(context->problem), missing = required & ~method->features;
  if (!missing) return 0;
  g_autoptr(GString) advice = g_string_new(nullptr);
  for (size_t i = 0; i < G_N_ELEMENTS(REGISTRY); i++) {
    const Method *other = REGISTRY[i].method;
    if ((required & ~other->features) || (REGISTRY[i].requires_control && !context->problem->control)) continue;
    g_string_append_printf(advice, "%s-method %s", advice->len ? " or " : "; use ", other->name);
  }
  if ((missing & FEATURE_REGION) && (method->features & FEATURE_MESH))
    g_string_append_printf(advice, "%s give the shape as a -mesh", advice->len ? ", or" : ";");
  return options_raise_error(context->options, option, "the method %s cannot solve a problem with %s%s", method->name,
                             feature_get_name(missing),
                             advice->len ? advice->str : "; no method supports all its features");
}
