#!/usr/bin/env bash
# Usage: start.sh N [DEVICE]
# Starts this machine's SuperNode number N, on cuda:N by default, from the files in ~/.fedclip. See docs/deploy.md.
set -euo pipefail
cd ~/.fedclip
set -a
PORT=8000
. ./settings
FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION=1
exec flower-supernode --superlink "$SERVER:$PORT" --root-certificates ca.crt --auth-supernode-private-key "node$1" \
  --host 127.0.0.1 --port $((9094 + $1)) --node-config "device='${2:-cuda:$1}' ${NODE_CONFIG:-}"
