// Evaluates expressions of the coordinates and of a model's fields, in batches. Only the channels that they use are
// requested from the model. On a material interface, coefficients and derivatives are the limits from the lower side.
#pragma once

#include "model/model.h"
#include "problem/problem.h"

typedef struct ModelEvaluator ModelEvaluator;

// A box of a grid, with the values of the expressions on it.
typedef struct {
  const int *offsets, *counts;  // [axis_count] the first grid index and the number of points
  int size;                     // the product of the counts
  const double *values;         // [expression][size], with the last axis varying fastest
  const bool *inside;           // [size] whether the point is in the problem's geometry
} GridTile;

typedef PetscErrorCode (*GridTileVisitor)(void *data, const GridTile *tile);

ModelEvaluator *model_evaluator_create(MPI_Comm comm, const Problem *problem, Model model, int expression_count,
                                       const Expr *expressions);
void model_evaluator_destroy(ModelEvaluator *evaluator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ModelEvaluator, model_evaluator_destroy)

// The maximum number of points in a batch or a tile.
int model_evaluator_get_capacity(const ModelEvaluator *evaluator);

// Collective. All ranks pass the same points[count][axis_count], with `count` at most the capacity. All get
// values[expression][count], which are valid until the evaluator's next call.
[[nodiscard]] PetscErrorCode model_evaluator_evaluate_batch(ModelEvaluator *evaluator, int count, const double *points,
                                                            const double **values);

// The same for any number of points, into the caller's values[expression][count]. normals[count][MESH_MAX_AXES] may be
// null unless an expression uses the boundary normal.
[[nodiscard]] PetscErrorCode model_evaluator_evaluate_points(ModelEvaluator *evaluator, size_t count,
                                                             const double *points, const double *normals,
                                                             double *values);

// Collective. All ranks pass the same grid. It is partitioned into tiles, each of which is visited on one rank. Every
// rank calls `visit` equally often, with an empty tile if necessary, so the visitor may be collective.
[[nodiscard]] PetscErrorCode model_evaluator_visit_tiles(ModelEvaluator *evaluator, Grid grid, GridTileVisitor visit,
                                                         void *data);

// destination[column][row] = source[row][column].
void array_transpose(int row_count, int column_count, const double *source, double *destination);

// grid_values[i_0]...[i_n] = axis_values[i_axis], on a grid with counts[axis_count].
void grid_broadcast_along_axis(int axis_count, const int *counts, int axis, const double *axis_values,
                               double *grid_values);

// The default number of sample points, whose cost is small compared with a solve with `dof_count` unknowns.
double grid_get_point_budget(int64_t dof_count);

// Reduces the largest of counts[axis_count] until their product is at most `max_points`, but none below `min_count`.
void grid_limit_counts(int axis_count, int *counts, int min_count, double max_points);

// The expression for the value of a field.
Expr field_get_expression(const Problem *problem, int field);
