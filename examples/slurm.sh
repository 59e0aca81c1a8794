#!/bin/bash
#SBATCH --job-name=jaxrl
#SBATCH --array=0-7
#SBATCH --cpus-per-task=16
#SBATCH --time=01:00:00
#SBATCH --requeue

# Each task claims free tiles in the shared folder. On preemption it saves and exits, and when
# it is requeued it resumes. `--ntasks=8` in place of the array works the same way.
srun jaxrl train pendulum --seeds "${SEEDS:-8192}" --out runs/pendulum
