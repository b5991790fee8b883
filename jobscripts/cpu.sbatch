#!/usr/bin/env bash
# One solve on 64 ranks. The arguments are pdeml's:
#   jobscripts/submit cpu -- -opt inputs/taylor-green.petsc -output runs/vortex
#SBATCH --job-name=pdeml
#SBATCH --ntasks=64
#SBATCH --time=1:00:00
#SBATCH --output=%x-%j.log
source "${PDEML_JOBS:?submit this job with jobscripts/submit}/common.sh"
load_modules
run_with_walltime "$@"
