#include "methods/pinn/loss/parity_check.h"

#include "methods/pinn/loss/collocation.h"
#include "parallel/broadcast.h"

constexpr int POINTS_PER_RANK = 40;
constexpr double DOUBLE_TOLERANCE = 1e-7;

typedef struct {
  const Ansatz *ansatz;
  Collocation *collocations[2];  // on the CPU and on the GPU
  PointCounts counts;
  Sampling sampling;
} CollocationPair;

static PetscErrorCode evaluate_pair(void *data, bool on_gpu, const double *weights, int batch, double *values) {
  const CollocationPair *pair = data;
  Collocation *collocation = pair->collocations[on_gpu];
  const NetworkRange trained = collocation_get_networks(collocation);
  const double *gradient;
  Loss loss;
  PetscFunctionBeginUser;
  ansatz_set_weights(pair->ansatz, trained, weights);
  // A GPU evaluates another batch first, so that a kernel that leaves its output unchanged is caught.
  for (int seed = on_gpu; seed >= 0; seed--) {
    collocation_sample(collocation, pair->counts, pair->sampling, (RandomStream){seed, PURPOSE_BATCH, batch});
    PetscCall(collocation_evaluate(collocation, &loss, &gradient));
  }
  values[0] = loss_get_total(loss);
  PetscCall(PetscArraycpy(values + 1, gradient, ansatz_count_weights(pair->ansatz, trained)));
  PetscFunctionReturn(0);
}

static PetscErrorCode check_loss(MPI_Comm comm, const Formulation *formulation, const Ansatz *ansatz, LossKind kind) {
  g_autoptr(Collocation) expected = collocation_create_on_device(comm, formulation, ansatz, kind, nullptr);
  g_autoptr(Collocation) actual = collocation_create(comm, formulation, ansatz, kind);
  const int point_count = POINTS_PER_RANK * comm_get_size(comm);
  PetscFunctionBeginUser;
  if (!actual) PetscFunctionReturn(0);
  CollocationPair pair = {
      ansatz, {expected, actual}, {point_count, point_count, point_count}, formulation->options->sampling};
  const NetworkRange trained = collocation_get_networks(actual);
  const int weight_count = ansatz_count_weights(ansatz, trained);
  g_autofree double *weights = g_new(double, weight_count);
  ansatz_get_weights(ansatz, trained, weights);
  PetscCall(device_check_parity(comm, formulation->options->gpu,
                                (ParityCheck){&pair, weight_count, weights, evaluate_pair, DOUBLE_TOLERANCE}));
  ansatz_set_weights(ansatz, trained, weights);
  PetscFunctionReturn(0);
}

PetscErrorCode pinn_check_device_parity(MPI_Comm comm, const Formulation *formulation, const Ansatz *ansatz) {
  PetscFunctionBeginUser;
  if (!formulation->options->gpu) PetscFunctionReturn(0);
  PetscCall(check_loss(comm, formulation, ansatz, LOSS_KIND_MAIN));
  PetscCall(check_loss(comm, formulation, ansatz, LOSS_KIND_BOUNDARY));
  PetscFunctionReturn(0);
}
