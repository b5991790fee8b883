// The registry of solution methods. It is the only generic code that names them.
#pragma once

#include "methods/common/method.h"

// Null if no method has that name.
const Method *method_registry_find(const char *name);
// Null-terminated. The caller frees the array but not the names.
const char **method_registry_list_names(void);
// The method for a problem without -method.
const Method *method_registry_get_default(const Problem *problem);
// Sets the methods that a context refers to, once it has its problem.
void method_registry_complete_context(SolveContext *context);
// The method that computes a reference solution when its name is the value of -reference.
const Method *method_registry_get_reference(void);
// Whether the options fix the mesh of that method, so that it does not refine.
bool method_registry_is_reference_mesh_fixed(const Options *options);

// Whether `option`, with its dash, is read by some methods but not by the one called `method_name`.
bool method_registry_is_foreign_option(const char *method_name, const char *option);

// Raises an input error at `option` if the problem has a feature that `method` lacks, and lists the methods that have
// it.
[[nodiscard]] PetscErrorCode method_check_features(const Method *method, const SolveContext *context,
                                                   const char *option);
