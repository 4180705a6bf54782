#!/usr/bin/env bash
# dist_test.sh CONFIG CHECKPOINT GPUS [OPTION...], with the variables of dist_train.sh
set -euo pipefail
[ $# -ge 3 ] || { echo "usage: $0 CONFIG CHECKPOINT GPUS [OPTION...]" >&2; exit 2; }
source "$(dirname "$0")/launch.sh"
with_torchrun "$3" test "$1" "$2" "${@:4}"
