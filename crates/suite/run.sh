#!/bin/sh
# Usage: run.sh [--simulated] OUT_DIR [PART...]
#
# Runs accel-device's GPU suite. With no arguments, it lists the parts.
bundle=$(dirname "$(realpath "$0")")
exec "$bundle/bin/suite" "$bundle" "$@"
