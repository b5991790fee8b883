#include "solvers/adam.h"

#include "solvers/tao_defaults.h"
#include "solvers/tao_impl.h"

// Makes a progress that rounds to just below a multiple of the decay interval count as that multiple.
constexpr double INTERVAL_ROUNDING = 1e-9;

typedef struct {
  AdamStep *step;
  void *context;
  LearningRateSchedule schedule;
  double progress;
  int initial_iterations;  // of the next solve
} Adam;

double schedule_compute_rate(LearningRateSchedule schedule, double progress) {
  const double initial = schedule.initial_rate, final = schedule.final_rate;
  switch (schedule.kind) {
    case SCHEDULE_EXPONENTIAL:
      return initial * pow(final / initial, progress);
    case SCHEDULE_LINEAR:
      return initial + (final - initial) * progress;
    case SCHEDULE_COSINE:
      return final + (initial - final) * (1 + cos(PETSC_PI * progress)) / 2;
    case SCHEDULE_STEPS:
      return fmax(final, initial * pow(schedule.factor, floor(progress / schedule.interval + INTERVAL_ROUNDING)));
    default:
      return initial;
  }
}

static PetscErrorCode solve_adam(Tao tao) {
  Adam *adam = tao->data;
  PetscFunctionBegin;
  PetscCheck(adam->step, PetscObjectComm((PetscObject)tao), PETSC_ERR_ARG_WRONGSTATE, "call adam_set_step() first");
  const int initial_iterations = adam->initial_iterations;
  tao->niter = TAO_EVALUATION_COUNT(tao) = initial_iterations, adam->initial_iterations = 0;
  tao->reason = TAO_CONTINUE_ITERATING;
  while (tao->reason == TAO_CONTINUE_ITERATING) {
    AdamReport report;
    tao->step = schedule_compute_rate(adam->schedule, adam->progress);
    PetscCall(adam->step(adam->context, tao->step, &report));
    adam->progress = report.progress;
    tao->niter++, TAO_EVALUATION_COUNT(tao)++;
    if (tao->niter == initial_iterations + 1) tao->gnorm0 = report.gradient_norm;
    // TAO's monitors raise an error on a value that is not finite, but the caller may roll back.
    if (!isfinite(report.loss + report.gradient_norm)) {
      tao->reason = TAO_DIVERGED_NAN;
      break;
    }
    if (report.progress >= 1) tao->reason = TAO_CONVERGED_USER;
    PetscCall(tao_report_iterate(tao, report.loss, report.gradient_norm));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode destroy_adam(Tao tao) { return PetscFree(tao->data); }

static PetscErrorCode create_adam(Tao tao) {
  const Adam adam = {.schedule = {SCHEDULE_CONSTANT, .initial_rate = 1e-3, .final_rate = 1e-3}};
  return tao_install_type(tao, (TaoTypeOperations){.solve = solve_adam, .destroy = destroy_adam}, &adam, sizeof adam);
}

PetscErrorCode adam_register(void) { return TaoRegister(TAOADAM, create_adam); }

PetscErrorCode adam_create(MPI_Comm comm, Tao *tao) {
  PetscFunctionBegin;
  PetscCall(adam_register());
  PetscCall(tao_create_unlimited(comm, TAOADAM, tao));
  PetscCall(TaoSetType(*tao, TAOADAM));
  PetscFunctionReturn(0);
}

PetscErrorCode adam_has_stopping_criteria(Tao tao, bool *has_criteria) {
  PetscReal absolute, relative, reduction, min_loss;
  PetscInt max_steps, max_evaluations;
  PetscFunctionBegin;
  PetscCall(TaoGetTolerances(tao, &absolute, &relative, &reduction));
  PetscCall(TaoGetFunctionLowerBound(tao, &min_loss));
  PetscCall(TaoGetMaximumIterations(tao, &max_steps));
  PetscCall(TaoGetMaximumFunctionEvaluations(tao, &max_evaluations));
  *has_criteria = absolute > 0 || relative > 0 || reduction > 0 || min_loss > PETSC_NINFINITY || max_steps < INT_MAX ||
                  max_evaluations < INT_MAX;
  PetscFunctionReturn(0);
}

static PetscErrorCode check_type(Tao tao) {
  PetscCheck(tao->ops->solve == solve_adam, PetscObjectComm((PetscObject)tao), PETSC_ERR_ARG_WRONG,
             "not of type " TAOADAM);
  return 0;
}

PetscErrorCode adam_set_step(Tao tao, AdamStep *step, void *context) {
  PetscFunctionBegin;
  PetscCall(check_type(tao));
  ((Adam *)tao->data)->step = step;
  ((Adam *)tao->data)->context = context;
  // TAO requires a solution vector.
  Vec unused;
  PetscCall(VecCreateMPI(PetscObjectComm((PetscObject)tao), PETSC_DECIDE, 1, &unused));
  PetscCall(TaoSetSolution(tao, unused));
  PetscCall(VecDestroy(&unused));
  PetscFunctionReturn(0);
}

PetscErrorCode adam_set_schedule(Tao tao, LearningRateSchedule schedule) {
  PetscFunctionBegin;
  PetscCall(check_type(tao));
  ((Adam *)tao->data)->schedule = schedule;
  PetscFunctionReturn(0);
}

PetscErrorCode adam_resume(Tao tao, int iteration_count, double progress) {
  PetscFunctionBegin;
  PetscCall(check_type(tao));
  ((Adam *)tao->data)->initial_iterations = iteration_count;
  ((Adam *)tao->data)->progress = progress;
  PetscFunctionReturn(0);
}
