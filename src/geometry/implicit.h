// An implicit domain. Boolean conditions define its interior, and the zero sets of smooth level-set functions contain
// its boundary, though they may also extend beyond it.
#pragma once

#include "expr/interval.h"
#include "expr/program.h"
#include "geometry/geometry_impl.h"

typedef struct {
  Expr function;
  Program *value, *gradient;
  IntervalProgram *bounds;  // of the value, then of the gradient
} LevelSet;

typedef struct {
  Geometry base;
  Graph *graph;
  Expr axes[AXES];
  GArray *level_sets;    // of LevelSet
  guint boundary_count;  // the level sets of the boundary, which precede those of interfaces
  int condition_count;
  guint64 *groups;      // [condition_count]
  Program *conditions;  // one output for each condition
  Program *inside;      // their conjunction
  IntervalProgram *inside_bounds;
} ImplicitRegion;

// Interval bounds of a function over a cell.
typedef struct {
  Interval value, gradient[AXES];
} LevelSetBounds;

// level_set.c

// Adds the level sets on which `condition` changes its value. Returns false if there are too many.
[[nodiscard]] bool implicit_add_level_sets(ImplicitRegion *region, Expr condition);
void level_set_clear(gpointer level_set);
double level_set_evaluate(const LevelSet *level_set, const double position[AXES]);
void level_set_evaluate_gradient(const LevelSet *level_set, const double position[AXES], double gradient[AXES]);
LevelSetBounds level_set_compute_bounds(const LevelSet *level_set, const CellBox *cell);
static inline const LevelSet *implicit_get_level_set(const ImplicitRegion *region, guint index) {
  return &g_array_index(region->level_sets, LevelSet, index);
}

// implicit_predicates.c

// Returns whether all conditions hold at `position`. Ignores the tolerance and the bounding box.
bool implicit_is_inside(const ImplicitRegion *region, const double position[AXES]);
// Classifies the closed `cell` by interval arithmetic on the conditions alone.
CellKind implicit_classify_by_intervals(const ImplicitRegion *region, const CellBox *cell);
// Returns the union of the groups of the conditions that are false at `position`.
guint64 implicit_get_violated_groups(const ImplicitRegion *region, const double position[AXES]);

// implicit_quadrature.c
void implicit_append_volume_rule(Geometry *geometry, const CellBox *cell, const CutRuleBuilder *rule);
void implicit_append_boundary_rule(Geometry *geometry, const CellBox *cell, const CutRuleBuilder *rule);

// corners.c
void implicit_find_corners(Geometry *geometry, GArray *corners);
