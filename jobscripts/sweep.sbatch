#!/usr/bin/env bash
# An array with one solve for each value of a -let. The arguments are a directory, the name, the values, then pdeml's
# options. This one writes runs/viscosity/nu=0.01.h5 and so on:
#   jobscripts/submit sweep -- runs/viscosity nu "0.01 0.02 0.05" -opt inputs/burgers.petsc
#SBATCH --job-name=pdeml-sweep
#SBATCH --ntasks=4
#SBATCH --time=0:30:00
#SBATCH --output=%x-%A-%a.log
source "${PDEML_JOBS:?submit this job with jobscripts/submit}/common.sh"
load_modules
directory=$1 name=$2
read -r -d '' -a values <<<"$3" || true
value=${values[SLURM_ARRAY_TASK_ID - 1]}
run_with_walltime "${@:4}" -let "$name = $value" -output "$directory/$name=${value//\//_over_}"
