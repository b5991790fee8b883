#!/usr/bin/env bash
# One solve on 1, 2, 4, ... ranks, with a table of the times in DIRECTORY/scaling.csv and PETSc's profile of each run.
# Fix the work, by a mesh or a number of steps. The arguments are the directory, then pdeml's options:
#   jobscripts/submit scaling -- runs/scaling -opt inputs/poisson3d.petsc -spline_cells 96
#SBATCH --job-name=pdeml-scaling
#SBATCH --ntasks=64
#SBATCH --exclusive
#SBATCH --time=2:00:00
#SBATCH --output=%x-%j.log
source "${PDEML_JOBS:?submit this job with jobscripts/submit}/common.sh"
load_modules
directory=$1
mkdir -p "$directory"
echo "ranks,seconds,speedup,status" | tee "$directory/scaling.csv"
for ((ranks = 1; ranks <= SLURM_NTASKS; ranks *= 2)); do
  prefix=$directory/ranks-$ranks
  status=0
  "${LAUNCH[@]}" --ntasks="$ranks" "$PDEML" "${@:2}" -quiet -output "$prefix" -log_view ":$prefix.log" || status=$?
  ((status == 0 || status == 3)) || exit "$status"
  seconds=$(sed -n 's/^  "seconds": \(.*\),$/\1/p' "$prefix.json")
  awk "BEGIN { printf \"$ranks,%.4g,%.3g,$status\n\", $seconds, ${first:=$seconds} / $seconds }" |
    tee -a "$directory/scaling.csv"
done
