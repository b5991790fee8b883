#!/usr/bin/env bash
# A network on four GPUs, with one rank for each. The arguments are pdeml's:
#   jobscripts/submit gpu -- -opt inputs/hjb100d.petsc -output runs/hjb100d
#SBATCH --job-name=pdeml-gpu
#SBATCH --ntasks=4
#SBATCH --gpus-per-task=1
#SBATCH --time=1:00:00
#SBATCH --output=%x-%j.log
source "${PDEML_JOBS:?submit this job with jobscripts/submit}/common.sh"
load_modules
run_with_walltime -device cuda "$@"
