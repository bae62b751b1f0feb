#!/usr/bin/env bash
# usage: fuzz_seeds.sh FOLDER [PREFIX]
# Writes the recorded programs whose names start with PREFIX as the fuzzer takes them.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -xJf "$(dirname "$0")/recorded.tar.xz" -C "$work"
for program in "$work/${2:-}"*.json; do
  weights=${program%.json}.pdiparams
  {
    cat "$program"
    [[ ! -f $weights ]] || { printf '\0' && cat "$weights"; }
  } >"$1/$(basename "$program" .json)"
done
