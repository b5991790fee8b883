// Lagrange basis functions as products of polynomials in one variable. In a cube these are the Lagrange polynomials of
// each coordinate. In a simplex there is one for each barycentric coordinate, which vanishes on the layers of nodes
// below the function's own (Silvester's form).
#include "methods/fem/space/element.h"

#include <math.h>
#include <string.h>

#include "base/gauss_legendre.h"

static constexpr double NODE_TOLERANCE = 1e-10;  // reference coordinates closer than this are equal

int cell_shape_count_faces(CellShape shape) { return shape.simplex ? shape.dimension + 1 : 2 * shape.dimension; }

int cell_shape_count_nodes(CellShape shape, int degree) {
  int count = 1;
  for (int axis = 1; axis <= shape.dimension; axis++)
    count = shape.simplex ? count * (degree + axis) / axis : count * (degree + 1);
  return count;
}

FacePlane cell_shape_get_face_plane(CellShape shape, int face) {
  if (shape.simplex && face == shape.dimension) return (FacePlane){{1, 1, 1}, 2 - shape.dimension};
  FacePlane plane = {.offset = 1};
  plane.normal[shape.simplex ? face : face / 2] = !shape.simplex && face % 2 ? 1 : -1;
  return plane;
}

double cell_shape_get_face_distance(CellShape shape, int face, const double *point) {
  FacePlane plane = cell_shape_get_face_plane(shape, face);
  double distance = -plane.offset;
  for (int axis = 0; axis < shape.dimension; axis++) distance += plane.normal[axis] * point[axis];
  return distance;
}

void cell_shape_get_centroid(CellShape shape, double *point) {
  for (int axis = 0; axis < shape.dimension; axis++) point[axis] = shape.simplex ? 2.0 / (shape.dimension + 1) - 1 : 0;
}

// Inserts the missing coordinate into a point[dimension - 1] of a face, which gives a point[dimension] of the cell.
static void embed_in_face(CellShape shape, int face, double *point) {
  FacePlane plane = cell_shape_get_face_plane(shape, face);
  int axis = 0;
  while (plane.normal[axis] == 0) axis++;
  memmove(point + axis + 1, point + axis, (shape.dimension - 1 - axis) * sizeof *point);
  point[axis] = 0;
  point[axis] = -cell_shape_get_face_distance(shape, face, point) / plane.normal[axis];
}

// A simplex is a collapsed cube (the Duffy transformation). Each collapsed axis costs one degree of exactness, so a
// tetrahedron gets one more point per axis.
CellQuadrature cell_quadrature_create(CellShape shape, int face, int points_per_axis) {
  int dimension = shape.dimension - (face != WHOLE_CELL);
  const int order = points_per_axis + (shape.simplex && dimension == 3);
  g_autofree double *nodes = g_new(double, order), *weights = g_new(double, order);
  gauss_legendre_compute_rule(order, nodes, weights);
  CellQuadrature quadrature = {.point_count = (int)lround(pow(order, dimension))};
  quadrature.points = g_new(double, quadrature.point_count *shape.dimension);
  quadrature.weights = g_new(double, quadrature.point_count);
  for (int i = 0; i < quadrature.point_count; i++) {
    double *point = quadrature.points + i * shape.dimension, width = 2;
    quadrature.weights[i] = 1;
    for (int axis = 0, remainder = i; axis < dimension; axis++, remainder /= order) {
      point[axis] = width * nodes[remainder % order] - 1;
      quadrature.weights[i] *= width * weights[remainder % order];
      if (shape.simplex) width *= 1 - nodes[remainder % order];
    }
    if (face != WHOLE_CELL) embed_in_face(shape, face, point);
  }
  return quadrature;
}

void cell_quadrature_clear(CellQuadrature *quadrature) {
  g_free(quadrature->points);
  g_free(quadrature->weights);
}

static int count_factors(CellShape shape) { return shape.dimension + shape.simplex; }

// Returns the variable of a factor at a reference point. It lies in [-1, 1].
static double get_factor_variable(CellShape shape, int factor, const double *point) {
  return factor < shape.dimension ? point[factor] : -1 - cell_shape_get_face_distance(shape, shape.dimension, point);
}

static double get_factor_gradient(CellShape shape, int factor, int axis) {
  return factor < shape.dimension ? factor == axis : -1;
}

// Returns the index of `coordinate` in nodes_1d, and appends it if it is new. Returns -1 if nodes_1d is full.
static int find_node_index(LagrangeElement *element, int *known_count, double coordinate) {
  for (int index = 0; index < *known_count; index++)
    if (fabs(element->nodes_1d[index] - coordinate) < NODE_TOLERANCE) return index;
  if (*known_count > element->degree || !isfinite(coordinate)) return -1;
  element->nodes_1d[*known_count] = coordinate;
  return (*known_count)++;
}

LagrangeElement *element_create(CellShape shape, int degree, const double *nodes) {
  LagrangeElement *element = g_new(LagrangeElement, 1);
  int count = cell_shape_count_nodes(shape, degree), known_count = 0;
  *element = (LagrangeElement){shape, degree, count, g_memdup2(nodes, count * shape.dimension * sizeof *nodes),
                               .node_indices = g_malloc(count * sizeof *element->node_indices)};
  for (; shape.simplex && known_count <= degree; known_count++)
    element->nodes_1d[known_count] = 2.0 * known_count / degree - 1;
  for (int node = 0; node < count; node++) {
    for (int factor = 0; factor < count_factors(shape); factor++) {
      int index =
          find_node_index(element, &known_count, get_factor_variable(shape, factor, nodes + node * shape.dimension));
      element->node_indices[node][factor] = index;
      if (index >= 0) continue;
      element_destroy(element);
      return nullptr;
    }
  }
  return element;
}

void element_destroy(LagrangeElement *element) {
  if (!element) return;
  g_free(element->nodes);
  g_free(element->node_indices);
  g_free(element);
}

// Sets the value and two derivatives of the 1-D polynomial that is 1 at nodes_1d[index].
static void evaluate_polynomial_1d(const LagrangeElement *element, int index, double variable, double derivatives[3]) {
  double value = 1, first = 0, second = 0, divisor = 1;
  for (int root = 0; root < (element->shape.simplex ? index : element->degree + 1); root++) {
    if (root == index) continue;
    double distance = variable - element->nodes_1d[root];
    second = second * distance + 2 * first;
    first = first * distance + value;
    value *= distance;
    divisor *= element->nodes_1d[index] - element->nodes_1d[root];
  }
  derivatives[0] = value / divisor, derivatives[1] = first / divisor, derivatives[2] = second / divisor;
}

// Multiplies table[derivative][node] by one more factor, by the product rule. polynomials[index] are its derivatives.
static void multiply_by_factor(const LagrangeElement *element, int order, int factor, double (*polynomials)[3],
                               double *table) {
  int dimension = element->shape.dimension, count = element->node_count;
  double factor_gradient[FEM_MAX_DIMENSION];
  for (int axis = 0; axis < dimension; axis++)
    factor_gradient[axis] = get_factor_gradient(element->shape, factor, axis);
  for (int node = 0; node < count; node++) {
    const double *polynomial = polynomials[element->node_indices[node][factor]];
    double *value = table + node, *gradient = value + count;
    for (int a = 0; order > 1 && a < dimension; a++) {
      for (int b = 0; b < dimension; b++) {
        double *second = gradient + (dimension * (1 + a) + b) * count;
        *second =
            *second * polynomial[0] +
            (gradient[a * count] * factor_gradient[b] + gradient[b * count] * factor_gradient[a]) * polynomial[1] +
            *value * factor_gradient[a] * factor_gradient[b] * polynomial[2];
      }
    }
    for (int a = 0; order > 0 && a < dimension; a++)
      gradient[a * count] = gradient[a * count] * polynomial[0] + *value * factor_gradient[a] * polynomial[1];
    *value *= polynomial[0];
  }
}

void element_tabulate(const LagrangeElement *element, int order, const double *point, double *table) {
  double polynomials[FEM_MAX_DEGREE + 1][3];
  for (int i = 0; i < cell_shape_count_derivatives(element->shape, order) * element->node_count; i++)
    table[i] = i < element->node_count;
  for (int factor = 0; factor < count_factors(element->shape); factor++) {
    double variable = get_factor_variable(element->shape, factor, point);
    for (int index = 0; index <= element->degree; index++)
      evaluate_polynomial_1d(element, index, variable, polynomials[index]);
    multiply_by_factor(element, order, factor, polynomials, table);
  }
}

// The Jacobian is padded with the identity to 3 x 3, and inverted by cofactors.
ElementJacobian element_jacobian_from_table(const LagrangeElement *geometry, const double *table,
                                            const double *corners) {
  int dimension = geometry->shape.dimension;
  double matrix[3][3] = {{0}, {0, dimension < 2}, {0, 0, dimension < 3}};
  ElementJacobian jacobian = {0};
  for (int corner = 0; corner < geometry->node_count; corner++) {
    for (int a = 0; a < dimension; a++) {
      jacobian.position[a] += table[corner] * corners[corner * dimension + a];
      for (int b = 0; b < dimension; b++)
        matrix[a][b] += table[(1 + b) * geometry->node_count + corner] * (corners[corner * dimension + a] - corners[a]);
    }
  }
  for (int a = 0; a < 3; a++)
    for (int b = 0; b < 3; b++)
      jacobian.inverse[b][a] = matrix[(a + 1) % 3][(b + 1) % 3] * matrix[(a + 2) % 3][(b + 2) % 3] -
                               matrix[(a + 1) % 3][(b + 2) % 3] * matrix[(a + 2) % 3][(b + 1) % 3];
  for (int b = 0; b < 3; b++) jacobian.determinant += matrix[0][b] * jacobian.inverse[b][0];
  double scale = 1 / jacobian.determinant;
  for (int a = 0; a < 3; a++)
    for (int b = 0; b < 3; b++) jacobian.inverse[b][a] *= scale;
  return jacobian;
}

ElementJacobian element_jacobian_evaluate(const LagrangeElement *geometry, const double *point, const double *corners) {
  double table[(1 + FEM_MAX_DIMENSION) * FEM_MAX_CORNERS];
  element_tabulate(geometry, 1, point, table);
  return element_jacobian_from_table(geometry, table, corners);
}

double element_jacobian_get_normal(const ElementJacobian *jacobian, CellShape shape, int face,
                                   double normal[FEM_MAX_DIMENSION]) {
  FacePlane plane = cell_shape_get_face_plane(shape, face);
  double squares = 0;
  for (int axis = 0; axis < shape.dimension; axis++) {
    normal[axis] = 0;
    for (int b = 0; b < shape.dimension; b++) normal[axis] += plane.normal[b] * jacobian->inverse[b][axis];
    squares += normal[axis] * normal[axis];
  }
  for (int axis = 0; axis < shape.dimension; axis++) normal[axis] /= sqrt(squares);
  return sqrt(squares);
}
