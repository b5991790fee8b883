# All that the job scripts know about this cluster. Edit it, or name a copy in PDEML_SITE.

PDEML=${PDEML:-$PDEML_JOBS/../pdeml}
ACCOUNT= # empty for your default, and likewise the partitions
CPU_PARTITION=
GPU_PARTITION=
LAUNCH=(srun --mpi=pmix) # see `srun --mpi=list`
END_MARGIN=30            # seconds before the time limit by which pdeml is to have written its result
MOST_REQUEUES=50

# What the program was built with.
load_modules() {
  : # module load gcc openmpi petsc hdf5
}
