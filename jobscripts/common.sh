# Sourced by submit and by every job.
set -euo pipefail
source "${PDEML_SITE:-$PDEML_JOBS/site.sh}"
export OMP_NUM_THREADS=1

# Runs pdeml on all the job's tasks, with a -walltime that ends END_MARGIN seconds before the job's time limit, if any.
run_with_walltime() {
  local end limit=()
  end=$(SLURM_TIME_FORMAT=%s squeue --noheader --format=%e --jobs="${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}")
  if [[ $end =~ ^[0-9]+$ ]]; then limit=(-walltime $((end - $(date +%s) - END_MARGIN))); fi
  "${LAUNCH[@]}" "$PDEML" "${limit[@]}" "$@"
}
