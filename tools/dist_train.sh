#!/usr/bin/env bash
# [NNODES=1] [NODE_RANK=0] [MASTER_ADDR=127.0.0.1] [PORT=29500] dist_train.sh CONFIG GPUS [OPTION...]
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 CONFIG GPUS [OPTION...]" >&2; exit 2; }
source "$(dirname "$0")/launch.sh"
with_torchrun "$2" train "$1" "${@:3}"
