// The interface that each implementation of Geometry provides, and the helpers that they share. The first member of an
// implementation's struct is a Geometry.
#pragma once

#include "geometry/geometry.h"

constexpr int AXES = GEOMETRY_MAX_AXES;
constexpr int MAX_GAUSS_COUNT = 64;
constexpr int MAX_SUBCELLS = 1 << AXES;
// Subdivision is off-centre, so that no new face coincides with a plane at a round coordinate.
constexpr double SPLIT_FRACTION = 0.4871293;
constexpr double MIN_REENTRANT_EXCESS = 1e-4;  // radians by which a re-entrant angle must exceed π

// Unused axes have low = high = 0.
typedef struct {
  double low[AXES], high[AXES];
} CellBox;

// The Gauss-Legendre rule on (0, 1), and the array that receives the mapped points.
typedef struct {
  int count;
  double nodes[MAX_GAUSS_COUNT], weights[MAX_GAUSS_COUNT];
  GArray *points;  // of CutPoint
} CutRuleBuilder;

typedef struct {
  void (*contains)(Geometry *geometry, int count, const double *const *coordinates, bool *inside);
  CellKind (*classify)(Geometry *geometry, const CellBox *cell);
  void (*append_cut_volume_rule)(Geometry *geometry, const CellBox *cell, const CutRuleBuilder *rule);
  void (*append_boundary_rule)(Geometry *geometry, const CellBox *cell, const CutRuleBuilder *rule);
  void (*find_corners)(Geometry *geometry, GArray *corners);
  void (*destroy)(Geometry *geometry);
} GeometryOperations;

struct Geometry {
  const GeometryOperations *operations;
  int dimension;
  CellBox box;
  double rounding[AXES];   // coordinates that differ by at most this are equal
  double tolerance[AXES];  // a point this far outside the domain counts as inside
  CutRuleBuilder rule;     // caches the last Gauss rule
};

// Returns the common part of a Geometry with the bounding box low[dimension]..high[dimension].
Geometry geometry_make_base(const GeometryOperations *operations, int dimension, const double *low, const double *high);
// Returns `cell` shrunk by the rounding, so that a boundary that only touches `cell` does not intersect it.
CellBox cell_box_get_interior(const Geometry *geometry, const CellBox *cell);
void cell_box_get_centre(const CellBox *cell, double position[AXES]);
// A cell with n nondegenerate axes has 2^n subcells. Returns false for an `index` below MAX_SUBCELLS that is none.
bool cell_box_get_subcell(const CellBox *cell, int index, CellBox *subcell);
void cell_box_append_tensor_rule(const CellBox *cell, const CutRuleBuilder *rule);

static inline double compute_dot_product(const double a[AXES], const double b[AXES]) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}
void compute_cross_product(const double a[AXES], const double b[AXES], double product[AXES]);
// Scales `vector` to unit length, and returns its previous length.
double normalise_vector(double vector[AXES]);
