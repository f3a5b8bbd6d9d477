#!/bin/sh
# Stands in for a cross compiler where nothing is linked or run: its output files are empty.
while [ $# -gt 0 ]; do
    case $1 in
        -o) : >"$2" ;;
        '-?') exit 1 ;; # The cc crate takes whatever accepts this for Microsoft's compiler.
    esac
    shift
done
