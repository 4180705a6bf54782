#!/usr/bin/env bash
# slurm_test.sh PARTITION JOB_NAME CONFIG CHECKPOINT [OPTION...], with the variables of slurm_train.sh
set -euo pipefail
[ $# -ge 4 ] || { echo "usage: $0 PARTITION JOB_NAME CONFIG CHECKPOINT [OPTION...]" >&2; exit 2; }
source "$(dirname "$0")/launch.sh"
with_srun "$1" "$2" test "${@:3}"
