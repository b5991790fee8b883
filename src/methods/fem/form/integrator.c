// The integrand is pulled back to the reference cell, with the geometry as leaves. All cells then share one table T_a
// of the basis (a = 0) and of its derivatives at the quadrature points, and a block of cells takes a few matrix
// products:
//
//   variables u_b = T_b U,   factors f_a(u),   residual = sum T_a' f_a,   Jacobian = sum T_a' diag(df_a/du_b) T_b.
#include "methods/fem/form/integrator.h"

#include <math.h>

#include "methods/fem/form/qfunction.h"
#include "solvers/lapack.h"

// A block of cells has about this many quadrature points, but at least this many cells.
static constexpr int BLOCK_POINTS = 512;
static constexpr int MIN_BLOCK_CELLS = 16;

// A field's value (derivative 0) or its derivative along reference axis derivative - 1, of u or, if is_rate, of u_t.
typedef struct {
  int field, derivative;
  bool is_rate;
} FieldDerivative;

typedef struct {
  FieldDerivative test, trial;
} JacobianCoupling;

// The couplings of one test field with one trial field. They are consecutive, and sorted by the test derivative.
typedef struct {
  int first, end;
} CouplingRange;

struct FormIntegrator {
  const LocalMesh *mesh;
  GArray *cells;
  int face, block_cells, capacity;
  CellQuadrature quadrature;
  double **tables;            // [field][derivative][point][node]
  GArray *variables, *tests;  // of FieldDerivative
  GArray *couplings;          // of JacobianCoupling
  GArray *field_blocks;       // of CouplingRange
  QFunction *residual, *jacobian;
  double *inputs, *outputs;  // [variable, test or coupling][capacity]
  double *cell_dofs;         // [block_cells][node]
  double *scaled_table;      // [derivative][point][node]
};

#define AT(array, type, index) (&g_array_index(array, type, index))

static GArray *create_array(size_t size) { return g_array_new(false, false, size); }
static int count_nodes(const FormIntegrator *integrator, int field) {
  return integrator->mesh->elements[field]->node_count;
}
static int *get_dofs(const FormIntegrator *integrator, guint cell_index, int field) {
  return local_mesh_get_dofs(integrator->mesh, *AT(integrator->cells, int, cell_index), field);
}
static const double *get_table(const FormIntegrator *integrator, FieldDerivative variable) {
  return integrator->tables[variable.field] +
         (size_t)variable.derivative * integrator->quadrature.point_count * count_nodes(integrator, variable.field);
}

// C = A B + beta C in column-major order. `transposes` has an N or a T for each of A and B, as in BLAS.
static void multiply_matrices(const char *transposes, PetscBLASInt rows, PetscBLASInt columns, PetscBLASInt inner,
                              const double *a, const double *b, double beta, double *c) {
  PetscBLASInt a_stride = transposes[0] == 'N' ? rows : inner, b_stride = transposes[1] == 'N' ? inner : columns;
  BLASgemm_(transposes, transposes + 1, &rows, &columns, &inner, &(double){1}, a, &a_stride, b, &b_stride, &beta, c,
            &rows);
}

static double *tabulate_basis(const LagrangeElement *element, const CellQuadrature *quadrature) {
  size_t derivative_count = cell_shape_count_derivatives(element->shape, 1), count = element->node_count;
  double *table = g_new(double, derivative_count * quadrature->point_count * count);
  g_autofree double *row = g_new(double, derivative_count *count);
  for (int point = 0; point < quadrature->point_count; point++) {
    element_tabulate(element, 1, quadrature->points + point * element->shape.dimension, row);
    for (size_t derivative = 0; derivative < derivative_count; derivative++)
      memcpy(table + (derivative * quadrature->point_count + point) * count, row + derivative * count,
             count * sizeof *row);
  }
  return table;
}

typedef struct {
  const Problem *problem;
  bool is_axis_aligned;
} PullBack;

static Expr get_inverse_entry(PullBack map, int reference_axis, int axis) {
  if (map.is_axis_aligned && reference_axis != axis) return expr_constant(map.problem->graph, 0);
  return symbolic_get_leaf(map.problem, SYMBOL_INVERSE + FEM_MAX_DIMENSION * reference_axis + axis);
}

// Rewrites space derivatives by the chain rule. In the result, a channel's space axis is an axis of the reference cell.
static Expr pull_back(PullBack map, Expr e) {
  Graph *graph = map.problem->graph;
  g_auto(VariableSet) leaves = variable_set_collect(graph, 1, &e);
  for (int i = 0; i < leaves.count; i++) {
    Channel channel = leaves.channels[i];
    if (symbolic_count_space_derivatives(map.problem, channel) == 0) continue;
    int axis = channel.axes[0];
    leaves.images[i] = expr_constant(graph, 0);
    for (channel.axes[0] = 0; channel.axes[0] < map.problem->space_count; channel.axes[0]++) {
      Expr part = expr_multiply(graph, get_inverse_entry(map, channel.axes[0], axis), expr_channel(graph, channel));
      leaves.images[i] = expr_add(graph, leaves.images[i], part);
    }
  }
  return variable_set_substitute(graph, leaves, e);
}

static Expr get_reference_factor(PullBack map, const WeakIntegrand *integrand, int derivative) {
  Graph *graph = map.problem->graph;
  Expr weight = symbolic_get_leaf(map.problem, SYMBOL_WEIGHT), sum = expr_constant(graph, 0);
  if (derivative == 0) return expr_multiply(graph, weight, pull_back(map, integrand->factors[0]));
  for (int axis = 0; axis < map.problem->space_count; axis++) {
    Expr scale = expr_multiply(graph, weight, get_inverse_entry(map, derivative - 1, axis));
    sum = expr_add(graph, sum, expr_multiply(graph, scale, pull_back(map, integrand->factors[1 + axis])));
  }
  return sum;
}

static GArray *list_factors(FormIntegrator *integrator, const Problem *problem, const WeakIntegrand *integrands) {
  PullBack map = {problem, local_mesh_is_axis_aligned(integrator->mesh)};
  GArray *factors = create_array(sizeof(Expr));
  for (int field = 0; field < integrator->mesh->field_count; field++) {
    for (int derivative = 0; derivative <= problem->space_count; derivative++) {
      Expr factor = get_reference_factor(map, &integrands[field], derivative);
      if (expr_is_zero(problem->graph, factor)) continue;
      g_array_append_val(factors, factor);
      g_array_append_vals(integrator->tests, &(FieldDerivative){field, derivative, false}, 1);
    }
  }
  return factors;
}

// Lists the trial variables by field, so that each field's DOFs are gathered once. Returns their leaves.
static GArray *list_variables(FormIntegrator *integrator, const Problem *problem, const GArray *factors) {
  g_auto(VariableSet) leaves = variable_set_collect(problem->graph, (int)factors->len, (Expr *)factors->data);
  GArray *sorted = create_array(sizeof(Expr));
  for (int key = 0; key < 2 * integrator->mesh->field_count; key++) {
    for (int i = 0; i < leaves.count; i++) {
      Channel channel = leaves.channels[i];
      int space_order = symbolic_count_space_derivatives(problem, channel);
      FieldDerivative variable = {channel.field, space_order ? 1 + channel.axes[0] : 0, channel.order > space_order};
      if (2 * variable.field + variable.is_rate != key) continue;
      g_array_append_val(integrator->variables, variable);
      g_array_append_val(sorted, leaves.nodes[i]);
    }
  }
  return sorted;
}

// Lists the nonzero df_a/du_b by pair of fields. Returns their expressions.
static GArray *list_couplings(FormIntegrator *integrator, const Problem *problem, const GArray *factors,
                              const GArray *leaves) {
  Graph *graph = problem->graph;
  GArray *coefficients = create_array(sizeof(Expr));
  g_autofree Expr *partials = g_new(Expr, (size_t)factors->len * leaves->len);
  for (guint i = 0; i < factors->len; i++)
    expr_compute_gradient(graph, *AT(factors, Expr, i), (int)leaves->len, (Expr *)leaves->data,
                          partials + i * leaves->len);
  int field_count = integrator->mesh->field_count;
  for (int pair = 0; pair < field_count * field_count; pair++) {
    int first = (int)coefficients->len;
    for (guint k = 0; k < factors->len * leaves->len; k++) {
      JacobianCoupling coupling = {*AT(integrator->tests, FieldDerivative, k / leaves->len),
                                   *AT(integrator->variables, FieldDerivative, k % leaves->len)};
      if (coupling.test.field * field_count + coupling.trial.field != pair || expr_is_zero(graph, partials[k]))
        continue;
      Expr coefficient = coupling.trial.is_rate
                             ? expr_multiply(graph, symbolic_get_leaf(problem, SYMBOL_SHIFT), partials[k])
                             : partials[k];
      g_array_append_val(coefficients, coefficient);
      g_array_append_val(integrator->couplings, coupling);
    }
    if ((int)coefficients->len > first)
      g_array_append_vals(integrator->field_blocks, &(CouplingRange){first, (int)coefficients->len}, 1);
  }
  return coefficients;
}

// On a face, Nanson's formula gives the normal and the area: n dA = |det J| inverse(J)' N dA_reference.
static void set_point_geometry(const FormIntegrator *integrator, const ElementJacobian *jacobian, double weight,
                               double *geometry) {
  double row[QFUNCTION_GEOMETRY_COUNT] = {0}, *symbols = row + FEM_MAX_DIMENSION, *normal = symbols + SYMBOL_NORMAL,
         area_factor = 1;
  memcpy(row, jacobian->position, sizeof jacobian->position);
  memcpy(symbols + SYMBOL_INVERSE, jacobian->inverse, sizeof jacobian->inverse);
  if (integrator->face != WHOLE_CELL)
    area_factor = element_jacobian_get_normal(jacobian, integrator->mesh->shape, integrator->face, normal);
  symbols[SYMBOL_WEIGHT] = weight * fabs(jacobian->determinant) * area_factor;
  for (int i = 0; i < QFUNCTION_GEOMETRY_COUNT; i++) geometry[i * integrator->capacity] = row[i];
}

static int count_block_cells(const FormIntegrator *integrator, guint first) {
  return MIN(integrator->block_cells, (int)(integrator->cells->len - first));
}

static void set_geometry(FormIntegrator *integrator) {
  const LocalMesh *mesh = integrator->mesh;
  int point_count = integrator->quadrature.point_count,
      length = cell_shape_count_derivatives(mesh->shape, 1) * mesh->geometry->node_count;
  g_autofree double *geometry_table = g_new(double, point_count *length);
  g_autofree double *geometry = g_new(double, QFUNCTION_GEOMETRY_COUNT * integrator->capacity);
  for (int q = 0; q < point_count; q++)
    element_tabulate(mesh->geometry, 1, integrator->quadrature.points + q * mesh->shape.dimension,
                     geometry_table + q * length);
  for (guint first = 0; first < integrator->cells->len; first += integrator->block_cells) {
    int count = count_block_cells(integrator, first) * point_count;
    for (int i = 0; i < count; i++) {
      const double *corners = local_mesh_get_corners(mesh, *AT(integrator->cells, int, first + i / point_count));
      ElementJacobian jacobian =
          element_jacobian_from_table(mesh->geometry, geometry_table + i % point_count * length, corners);
      set_point_geometry(integrator, &jacobian, integrator->quadrature.weights[i % point_count], geometry + i);
    }
    qfunction_set_geometry(integrator->residual, (size_t)first * point_count, count, geometry);
    qfunction_set_geometry(integrator->jacobian, (size_t)first * point_count, count, geometry);
  }
}

static void compile_integrands(FormIntegrator *integrator, const Problem *problem, const WeakIntegrand *integrands) {
  g_autoptr(GArray) factors = list_factors(integrator, problem, integrands);
  g_autoptr(GArray) leaves = list_variables(integrator, problem, factors);
  g_autoptr(GArray) coefficients = list_couplings(integrator, problem, factors, leaves);
  size_t point_count = (size_t)integrator->cells->len * integrator->quadrature.point_count;
  integrator->residual = qfunction_create(problem, leaves, factors, point_count, integrator->capacity);
  integrator->jacobian = qfunction_create(problem, leaves, coefficients, point_count, integrator->capacity);
  integrator->inputs = g_new(double, (size_t)leaves->len * integrator->capacity);
  integrator->outputs = g_new(double, (size_t)MAX(factors->len, coefficients->len) * integrator->capacity);
}

FormIntegrator *integrator_create(const Problem *problem, const LocalMesh *mesh, const WeakIntegrand *integrands,
                                  GArray *cells, int face, int quadrature_order) {
  FormIntegrator *integrator = g_new(FormIntegrator, 1);
  *integrator = (FormIntegrator){mesh,
                                 g_array_ref(cells),
                                 face,
                                 .quadrature = cell_quadrature_create(mesh->shape, face, quadrature_order),
                                 .tables = g_new(double *, mesh->field_count),
                                 .variables = create_array(sizeof(FieldDerivative)),
                                 .tests = create_array(sizeof(FieldDerivative)),
                                 .couplings = create_array(sizeof(JacobianCoupling)),
                                 .field_blocks = create_array(sizeof(CouplingRange))};
  int point_count = integrator->quadrature.point_count, max_node_count = 0;
  integrator->block_cells = MIN(MAX(BLOCK_POINTS / point_count, MIN_BLOCK_CELLS), (int)cells->len + 1);
  integrator->capacity = integrator->block_cells * point_count;
  for (int field = 0; field < mesh->field_count; field++) {
    integrator->tables[field] = tabulate_basis(mesh->elements[field], &integrator->quadrature);
    max_node_count = MAX(max_node_count, count_nodes(integrator, field));
  }
  integrator->cell_dofs = g_new(double, integrator->block_cells *max_node_count);
  integrator->scaled_table =
      g_new(double, (size_t)cell_shape_count_derivatives(mesh->shape, 1) * point_count * max_node_count);
  compile_integrands(integrator, problem, integrands);
  set_geometry(integrator);
  return integrator;
}

void integrator_destroy(FormIntegrator *integrator) {
  GArray *arrays[] = {integrator->cells, integrator->variables, integrator->tests, integrator->couplings,
                      integrator->field_blocks};
  void *buffers[] = {integrator->tables, integrator->inputs, integrator->outputs, integrator->cell_dofs,
                     integrator->scaled_table};
  for (int field = 0; field < integrator->mesh->field_count; field++) g_free(integrator->tables[field]);
  for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++) g_array_unref(arrays[i]);
  for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++) g_free(buffers[i]);
  qfunction_destroy(integrator->residual);
  qfunction_destroy(integrator->jacobian);
  cell_quadrature_clear(&integrator->quadrature);
  g_free(integrator);
}

static void gather_dofs(FormIntegrator *integrator, guint first, int field, const double *vector) {
  int node_count = count_nodes(integrator, field), count = count_block_cells(integrator, first);
  for (int cell = 0; cell < count; cell++) {
    const int *dofs = get_dofs(integrator, first + cell, field);
    for (int node = 0; node < node_count; node++) integrator->cell_dofs[cell * node_count + node] = vector[dofs[node]];
  }
}

static void scatter_add_dofs(const FormIntegrator *integrator, guint first, int field, double *vector) {
  int node_count = count_nodes(integrator, field), count = count_block_cells(integrator, first);
  for (int cell = 0; cell < count; cell++) {
    const int *dofs = get_dofs(integrator, first + cell, field);
    for (int node = 0; node < node_count; node++) vector[dofs[node]] += integrator->cell_dofs[cell * node_count + node];
  }
}

static void evaluate_block(FormIntegrator *integrator, QFunction *qfunction, const AssemblyState *state, guint first) {
  int point_count = integrator->quadrature.point_count, count = count_block_cells(integrator, first);
  for (guint i = 0; i < integrator->variables->len; i++) {
    const FieldDerivative *variable = AT(integrator->variables, FieldDerivative, i);
    if (i == 0 || variable->field != variable[-1].field || variable->is_rate != variable[-1].is_rate)
      gather_dofs(integrator, first, variable->field, variable->is_rate ? state->rates : state->values);
    multiply_matrices("TN", point_count, count, count_nodes(integrator, variable->field),
                      get_table(integrator, *variable), integrator->cell_dofs, 0,
                      integrator->inputs + (size_t)i * integrator->capacity);
  }
  qfunction_evaluate(qfunction, (size_t)first * point_count, count * point_count, integrator->inputs,
                     integrator->outputs);
}

void integrator_add_residual(FormIntegrator *integrator, const AssemblyState *state, double *residual) {
  guint test_count = integrator->tests->len;
  qfunction_set_time(integrator->residual, state->time, state->shift, state->step);
  for (guint first = 0; test_count && first < integrator->cells->len; first += integrator->block_cells) {
    evaluate_block(integrator, integrator->residual, state, first);
    for (guint i = 0; i < test_count; i++) {
      const FieldDerivative *variable = AT(integrator->tests, FieldDerivative, i);
      multiply_matrices("NN", count_nodes(integrator, variable->field), count_block_cells(integrator, first),
                        integrator->quadrature.point_count, get_table(integrator, *variable),
                        integrator->outputs + (size_t)i * integrator->capacity,
                        i > 0 && variable[-1].field == variable->field, integrator->cell_dofs);
      if (i + 1 == test_count || variable[1].field != variable->field)
        scatter_add_dofs(integrator, first, variable->field, residual);
    }
  }
}

static const JacobianCoupling *get_first_coupling(const FormIntegrator *integrator, guint block) {
  return AT(integrator->couplings, JacobianCoupling, AT(integrator->field_blocks, CouplingRange, block)->first);
}

static size_t count_block_entries(const FormIntegrator *integrator, guint block) {
  const JacobianCoupling *coupling = get_first_coupling(integrator, block);
  return (size_t)count_nodes(integrator, coupling->test.field) * count_nodes(integrator, coupling->trial.field);
}

size_t integrator_count_entries(const FormIntegrator *integrator) {
  size_t count = 0;
  for (guint block = 0; block < integrator->field_blocks->len; block++) count += count_block_entries(integrator, block);
  return count * integrator->cells->len;
}

void integrator_list_entries(const FormIntegrator *integrator, const PetscInt *row_map, const PetscInt *column_map,
                             PetscInt *rows, PetscInt *columns) {
  for (guint cell_index = 0; cell_index < integrator->cells->len; cell_index++) {
    for (guint block = 0; block < integrator->field_blocks->len; block++) {
      int test = get_first_coupling(integrator, block)->test.field,
          trial = get_first_coupling(integrator, block)->trial.field;
      const int *test_dofs = get_dofs(integrator, cell_index, test);
      const int *trial_dofs = get_dofs(integrator, cell_index, trial);
      for (int i = 0; i < count_nodes(integrator, test); i++)
        for (int j = 0; j < count_nodes(integrator, trial); j++)
          *rows++ = row_map[test_dofs[i]], *columns++ = column_map[trial_dofs[j]];
    }
  }
}

static void add_scaled_rows(int point_count, int node_count, const double *restrict factors,
                            const double *restrict table, double *restrict sum) {
  for (int point = 0; point < point_count; point++)
    for (int node = 0; node < node_count; node++)
      sum[point * node_count + node] += factors[point] * table[point * node_count + node];
}

// Computes one field block of an element matrix. The tables of consecutive derivatives are adjacent, so one product
// sums over both derivatives and points.
static void integrate_field_block(FormIntegrator *integrator, CouplingRange block, int cell, double *entries) {
  const JacobianCoupling *couplings = AT(integrator->couplings, JacobianCoupling, 0),
                         *first_coupling = &couplings[block.first];
  int point_count = integrator->quadrature.point_count,
      node_count = count_nodes(integrator, first_coupling->trial.field);
  int inner = (couplings[block.end - 1].test.derivative - first_coupling->test.derivative + 1) * point_count;
  memset(integrator->scaled_table, 0, (size_t)inner * node_count * sizeof(double));
  for (int k = block.first; k < block.end; k++)
    add_scaled_rows(
        point_count, node_count, integrator->outputs + (size_t)k * integrator->capacity + cell * point_count,
        get_table(integrator, couplings[k].trial),
        integrator->scaled_table +
            (size_t)(couplings[k].test.derivative - first_coupling->test.derivative) * point_count * node_count);
  multiply_matrices("NT", node_count, count_nodes(integrator, first_coupling->test.field), inner,
                    integrator->scaled_table, get_table(integrator, first_coupling->test), 0, entries);
}

void integrator_evaluate_jacobian(FormIntegrator *integrator, const AssemblyState *state, double *entries) {
  qfunction_set_time(integrator->jacobian, state->time, state->shift, state->step);
  for (guint first = 0; integrator->field_blocks->len && first < integrator->cells->len;
       first += integrator->block_cells) {
    evaluate_block(integrator, integrator->jacobian, state, first);
    for (int cell = 0; cell < count_block_cells(integrator, first); cell++) {
      for (guint block = 0; block < integrator->field_blocks->len; block++) {
        integrate_field_block(integrator, *AT(integrator->field_blocks, CouplingRange, block), cell, entries);
        entries += count_block_entries(integrator, block);
      }
    }
  }
}
