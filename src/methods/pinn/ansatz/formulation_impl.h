// The steps of formulation_create, and the helpers that they share.
#pragma once

#include "methods/pinn/ansatz/formulation.h"

// The relative magnitude below which a sampled expression is considered to be rounding error.
constexpr double FORMULATION_ROUNDING = 1e-11;

// The steps, in order.

// interface_features.c: sets unit_coordinates, and adds features with kinks at material interfaces.
void formulation_build_unit_coordinates(Formulation *formulation);
// singular_features.c: adds features for the holes and re-entrant corners of the geometry.
void formulation_add_singular_features(Formulation *formulation);
// hard_constraints.c: sets roles, bases and factors, and adds features.
void formulation_impose_hard_constraints(Formulation *formulation);
// initial_guess.c: sets initial_guesses.
void formulation_build_initial_guesses(Formulation *formulation);
// loss/residual_blocks.c: creates the blocks.
void formulation_build_blocks(Formulation *formulation);
// scaling.c: sets field_scales, unknown_scales and the residual_scales of each block.
void formulation_compute_scales(Formulation *formulation);
// corner_compatibility.c, called during scaling: weights the equations near singular corners, and adds blocks and
// features there. trial[field] is the base plus a wave whose amplitude is the field's scale.
void formulation_regularise_corners(Formulation *formulation, const Expr *trial);

// Helpers.

// Returns the derivative of an axis's unit coordinate, relative to its value for a homogeneous material.
Expr formulation_build_stretch(const Formulation *formulation, int axis);
// Returns the distance to the low (end = 0) or high (end = 1) side of an axis, in the unit coordinate.
Expr formulation_build_side_distance(const Formulation *formulation, int axis, int end);
// Returns `e` with the fields, at either site, replaced by trial[field], and the unknown constants by their guesses.
Expr formulation_substitute_fields(const Formulation *formulation, Expr e, const Expr *trial);
// Standardises a function of the axes and adds it to the features, unless it is constant.
void formulation_add_feature(Formulation *formulation, Expr value);
