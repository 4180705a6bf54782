# Sourced by the dist_* and slurm_* scripts. `exec` lets their signals reach the launcher.
tools=$(dirname "${BASH_SOURCE[0]}")

# The active environment's Python, or else that of `make install`.
if [ -z "${PYTHON:-}" ]; then
  PYTHON=python
  if [ -z "${VIRTUAL_ENV:-}${CONDA_PREFIX:-}" ] && [ -x "$tools/../.venv/bin/python" ]; then
    PYTHON=$tools/../.venv/bin/python
  fi
fi

# with_torchrun RANKS_ON_THIS_NODE TOOL ARGUMENT...
with_torchrun() {
  # torchrun kills the ranks this many seconds after passing on a signal; they have to save first.
  export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-120}
  exec "$PYTHON" -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$1" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
    -- "$tools/$2.py" "${@:3}"
}

# with_srun PARTITION JOB_NAME TOOL ARGUMENT...
with_srun() {
  local gpus=${GPUS:-4} more
  local per_node=${GPUS_PER_NODE:-$((gpus < 4 ? gpus : 4))}
  read -ra more <<<"${SRUN_ARGS:-}"
  [ -z "${PORT:-}" ] || export MASTER_PORT=$PORT
  exec srun --partition="$1" --job-name="$2" --gres="gpu:$per_node" --ntasks="$gpus" \
    --ntasks-per-node="$per_node" --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 \
    ${more[@]+"${more[@]}"} "$PYTHON" -u "$tools/$3.py" "${@:4}" --launcher slurm
}
