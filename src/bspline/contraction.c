// Register-blocked tensor contraction. The points of one cell share their table columns, so each cell is a small dense
// matrix product. It is computed in tiles of up to TILE_ROWS rows by TILE_VECTORS SIMD vectors.
#include "bspline/contraction.h"

typedef double ContractionVector
    __attribute__((vector_size(CONTRACTION_LANES * sizeof(double)), aligned(sizeof(double)), may_alias));

#define INLINE static inline __attribute__((always_inline))

constexpr int TILE_ROWS = 4;
constexpr int TILE_VECTORS = 3;
constexpr size_t TILES_PER_CACHE_BLOCK = 16;

// The product for one cell. Forward, the target's rows are points and the sum runs over table columns. In the adjoint,
// the two are exchanged.
typedef struct {
  int term_count, width;
  size_t length;
  const int *offsets;
  const double *factors, *source;
  double *target;
  bool accumulate;
} CellProduct;

INLINE void multiply_tile(bool adjoint, int row_count, int vector_count, const CellProduct *product, size_t start) {
  ContractionVector sums[TILE_ROWS][TILE_VECTORS], *target[TILE_ROWS];
  for (int i = 0; i < row_count; i++) {
    target[i] = (ContractionVector *)(product->target + (adjoint ? product->offsets[i] : i) * product->length + start);
    for (int v = 0; v < vector_count; v++) sums[i][v] = product->accumulate ? target[i][v] : (ContractionVector){};
  }
  for (int k = 0; k < product->term_count; k++) {
    const ContractionVector *source =
        (const ContractionVector *)(product->source + (adjoint ? k : product->offsets[k]) * product->length + start);
    ContractionVector terms[TILE_VECTORS];
    for (int v = 0; v < vector_count; v++) terms[v] = source[v];
    for (int i = 0; i < row_count; i++) {
      double factor = product->factors[adjoint ? k * product->width + i : i * product->width + k];
      for (int v = 0; v < vector_count; v++) sums[i][v] += factor * terms[v];
    }
  }
  for (int i = 0; i < row_count; i++)
    for (int v = 0; v < vector_count; v++) target[i][v] = sums[i][v];
}

INLINE void multiply_rows(bool adjoint, int row_count, const CellProduct *product, size_t start, size_t stop) {
  const size_t step = (size_t)TILE_VECTORS * CONTRACTION_LANES;
  for (; start + step <= stop; start += step) multiply_tile(adjoint, row_count, TILE_VECTORS, product, start);
  if (stop - start > CONTRACTION_LANES)
    multiply_tile(adjoint, row_count, 2, product, start);
  else if (stop > start)
    multiply_tile(adjoint, row_count, 1, product, start);
}

// Cache blocking: long rows are split so that the source is still in the L1 cache for the next TILE_ROWS rows.
INLINE void multiply_cell(bool adjoint, int row_count, CellProduct cell) {
  const size_t block_length = TILES_PER_CACHE_BLOCK * TILE_VECTORS * CONTRACTION_LANES;
  for (size_t start = 0; start < cell.length; start += block_length) {
    size_t stop = start + block_length < cell.length ? start + block_length : cell.length;
    for (int i = 0; i < row_count; i += TILE_ROWS) {
      CellProduct tile = cell;
      tile.factors += adjoint ? i : i * cell.width;
      tile.offsets += adjoint ? i : 0;
      tile.target += adjoint ? 0 : i * cell.length;
      if (row_count - i >= 4)
        multiply_rows(adjoint, 4, &tile, start, stop);
      else if (row_count - i == 3)
        multiply_rows(adjoint, 3, &tile, start, stop);
      else if (row_count - i == 2)
        multiply_rows(adjoint, 2, &tile, start, stop);
      else
        multiply_rows(adjoint, 1, &tile, start, stop);
    }
  }
}

INLINE int count_cell_points(const BasisTable *table, int point, int end) {
  int count = 1;
  while (point + count < end && table->first[point + count] == table->first[point]) count++;
  return count;
}

void contract_forward(const BasisTable *table, int begin, int end, int first_column, size_t length,
                      const double *columns, bool accumulate, double *points) {
  for (int q = begin, count; q < end; q += count) {
    count = count_cell_points(table, q, end);
    multiply_cell(
        false, count,
        (CellProduct){table->width, table->width, length, table->offsets, table->values + (size_t)q * table->width,
                      columns + (table->first[q] - first_column) * length, points + (q - begin) * length, accumulate});
  }
}

void contract_adjoint(const BasisTable *table, int begin, int end, int first_column, size_t length,
                      const double *points, double *columns) {
  for (int q = begin, count; q < end; q += count) {
    count = count_cell_points(table, q, end);
    multiply_cell(
        true, table->width,
        (CellProduct){count, table->width, length, table->offsets, table->values + (size_t)q * table->width,
                      points + (q - begin) * length, columns + (table->first[q] - first_column) * length, true});
  }
}

void contract_transpose(size_t row_count, size_t column_count, const double *source, double *target) {
  for (size_t i = 0; i < row_count; i += CONTRACTION_LANES)
    for (size_t j = 0; j < column_count; j += CONTRACTION_LANES)
      for (int l = 0; l < CONTRACTION_LANES; l++) {
        ContractionVector column;
        for (int k = 0; k < CONTRACTION_LANES; k++) column[k] = source[(i + k) * column_count + j + l];
        *(ContractionVector *)(target + (j + l) * row_count + i) = column;
      }
}

double contract_dot(int count, const double *a, const double *b) {
  ContractionVector sums = {};
  int i = 0;
  for (; i + CONTRACTION_LANES <= count; i += CONTRACTION_LANES)
    sums += *(const ContractionVector *)(a + i) * *(const ContractionVector *)(b + i);
  double sum = 0;
  for (int k = 0; k < CONTRACTION_LANES; k++) sum += sums[k];
  for (; i < count; i++) sum += a[i] * b[i];
  return sum;
}
