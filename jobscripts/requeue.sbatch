#!/usr/bin/env bash
# A solve that exceeds the time limit. SLURM signals it five minutes before the end, it writes a checkpoint, and the
# job is requeued. The arguments are the output prefix, then pdeml's options:
#   jobscripts/submit requeue -- runs/vortex -opt inputs/taylor-green.petsc -method fem
#SBATCH --job-name=pdeml-long
#SBATCH --ntasks=64
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=%x-%j.log
source "${PDEML_JOBS:?submit this job with jobscripts/submit}/common.sh"
load_modules
prefix=$1
status=0
"${LAUNCH[@]}" "$PDEML" "${@:2}" -output "$prefix" -restart || status=$?

# A solve that is unfinished for any other reason than time leaves no checkpoint.
if ((status == 3 && ${SLURM_RESTART_COUNT:-0} < MOST_REQUEUES)) && [[ -f $prefix.checkpoint.h5 ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
