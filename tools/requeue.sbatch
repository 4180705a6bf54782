#!/usr/bin/env bash
# A run longer than the time limit. With mmuda's environment active, and after `mmuda fetch CONFIG`:
#   sbatch --partition=NAME tools/requeue.sbatch CONFIG [OPTION...]
#SBATCH --job-name=mmuda
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

# In Slurm 22.05 and 23.02, srun does not take this from sbatch.
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
srun --kill-on-bad-exit=1 mmuda train "$@" --launcher slurm --resume
status=$?

# 143 is a stop by SIGTERM, which the ranks get five minutes before the limit. Errors are not retried.
if [ "$status" -eq 143 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
