#!/bin/sh
# Usage: isolate.sh KEEP_DIR COMMAND...
#
# Runs COMMAND with no network, an empty /tmp, and a /dev that holds only null and urandom.
# KEEP_DIR stays visible even if it is under /tmp. In the user namespace not even root can make a
# device node, so the command reaches no GPU that the machine may have.
set -eu

if [ "$1" != --inside ]; then
    exec unshare --map-root-user --mount --net sh "$0" --inside "$@"
fi
cd "$2"
shift 2

mount -t tmpfs tmpfs /tmp
mkdir -p "$PWD"
# The working directory is still the real one, even where the new /tmp hides its path.
mount --no-canonicalize --rbind . "$PWD"

carry_nodes() {
    for node in null urandom; do
        touch "$2/$node"
        mount --bind "$1/$node" "$2/$node"
    done
}
carry_nodes /dev /tmp
mount -t tmpfs tmpfs /dev
carry_nodes /tmp /dev

ACCEL_ISOLATED=1 exec "$@"
