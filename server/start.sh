#!/usr/bin/env bash
# Starts the SuperLink, with TLS and node keys, from the files in ~/.fedclip. See docs/deploy.md.
set -euo pipefail
cd ~/.fedclip
set -a
PORT=8000 LINK_PORT=8001
. ./settings
FEDCLIP_LINK=$SERVER:$LINK_PORT
FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1
exec flower-superlink --host "$SERVER" --port "$PORT" --database superlink.db \
  --ssl-ca-certfile ca.crt --ssl-certfile server.crt --ssl-keyfile server.key \
  --enable-supernode-auth --disable-runtime-dependency-installation
