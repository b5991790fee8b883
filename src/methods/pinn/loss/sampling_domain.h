// The boxes, sides and shapes on which collocation points are sampled, and the statistics of expressions there.
#pragma once

#include "base/rows.h"
#include "network/sampled_box.h"
#include "problem/query.h"

// Distinguishes the method's random streams. A residual block or a network adds its index times PURPOSE_COUNT.
typedef enum {
  PURPOSE_WEIGHTS,
  PURPOSE_BATCH,
  PURPOSE_FIXED,
  PURPOSE_VALIDATION,
  PURPOSE_STATISTICS,
  PURPOSE_COUNT
} StreamPurpose;

// Explicit points. They give the first `axis_count` axes, and `extra_count` coordinates beyond the problem's axes.
typedef struct {
  int axis_count, extra_count;
  GArray *rows;    // of double, [point][axis_count + extra_count]; nullptr for no list
  GArray *totals;  // of double: the cumulative sampling weights; nullptr if each point is taken once
} PointList;

// A box, which may be flat along some axes; or, if it lists sides, those sides of it with equal probabilities. A point
// outside the shape is replaced by one from the list. With a list and no shape, every point is.
typedef struct {
  int axis_count;
  double *low, *high;
  int side_count;
  AxisPlane *sides;
  Geometry *shape;
  PointList point_list;
} SamplingDomain;

static inline int sampling_domain_count_coordinates(SamplingDomain domain) {
  return domain.axis_count + domain.point_list.extra_count;
}

// The problem's bounding box.
SamplingDomain sampling_domain_create(const Problem *problem);
SamplingDomain sampling_domain_copy(SamplingDomain domain);
void sampling_domain_clear(SamplingDomain *domain);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SamplingDomain, sampling_domain_clear)

// Takes ownership of `list`, which may be empty. It replaces the domain's list and its shape.
void sampling_domain_set_list(SamplingDomain *domain, PointList list);
int point_list_get_count(PointList list);

// `end` is 0 for the low side of the axis and 1 for the high side.
AxisPlane sampling_domain_get_side(SamplingDomain domain, int axis, int end);
void sampling_domain_add_side(SamplingDomain *domain, AxisPlane side);
// Returns the number of points that the domain consists of, or 0 for a continuum.
int sampling_domain_count_points(SamplingDomain domain);

// Stores points `first` … `first + count − 1` of the set as coordinates[axis][point].
void sampling_domain_sample(SamplingDomain domain, PointSet set, int first, int count, double *const *coordinates);

// Describes the same sampling as data, or returns a box without axes if the domain has a list. The caller frees the
// axes.
SampledBox sampling_domain_describe_box(SamplingDomain domain);

// All three are NaN if any value is not finite.
typedef struct {
  double mean, rms, deviation;
} SampleStatistics;

// The same evenly spread points for every caller.
PointSet get_statistics_point_set(SamplingDomain domain);
SampleStatistics compute_sample_statistics(int count, const double *values);
// Fills coordinates[axis] with those points, and values[expression] with expressions of the axes at them.
void sample_expressions(Graph *graph, SamplingDomain domain, int count, const Expr *expressions,
                        double *const *coordinates, double *const *values);
void compute_statistics(Graph *graph, SamplingDomain domain, int count, const Expr *expressions,
                        SampleStatistics *statistics);
SampleStatistics compute_expression_statistics(Graph *graph, SamplingDomain domain, Expr e);

// Substitutes the side's coordinate for its axis in `e`, but not in the arguments of fields.
Expr expr_restrict_to_side(Graph *graph, Expr e, AxisPlane side);
// Differentiates `e` along the axes of a channel.
Expr expr_differentiate_by_channel(Graph *graph, Expr e, Channel channel);
