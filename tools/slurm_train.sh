#!/usr/bin/env bash
# [GPUS=4] [GPUS_PER_NODE=4] [CPUS_PER_TASK=5] [SRUN_ARGS=] slurm_train.sh PARTITION JOB_NAME CONFIG [OPTION...]
set -euo pipefail
[ $# -ge 3 ] || { echo "usage: $0 PARTITION JOB_NAME CONFIG [OPTION...]" >&2; exit 2; }
source "$(dirname "$0")/launch.sh"
with_srun "$1" "$2" train "${@:3}"
