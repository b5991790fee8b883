#include "network/random.h"

#include "network/random_math.h"

double random_uniform(RandomStream stream, uint32_t index) {
  return convert_to_uniform(draw_bits(stream, DRAW_SCALAR, 0, index).words[0]);
}

// Box and Muller.
double random_normal(RandomStream stream, uint32_t index) {
  const PhiloxBlock bits = draw_bits(stream, DRAW_SCALAR, 0, index);
  return sqrt(-2 * log(convert_to_uniform(bits.words[1]))) * cos(2 * M_PI * convert_to_uniform(bits.words[2]));
}

void point_set_coordinate(PointSet set, int dimension, int first, int count, double *values) {
  fill_coordinate(set, dimension, first, count, values);
}
