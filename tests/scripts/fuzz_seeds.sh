#!/usr/bin/env bash
# Writes each op's test cases into a folder as programs, for the text fuzzer to start from.
set -euo pipefail
awk -F'|' -v folder="$1" '
  /^#/ || NF < 4 { next }
  {
    count = split($2, statements, ";")
    path = folder "/case-" NR
    print "func f(" $1 ") {" > path
    for (i = 1; i < count; i++) print statements[i] > path
    last = statements[count]
    names = "%r"
    for (more = gsub(/;/, ";", $4); more > 0; more--) names = names ", %r" more
    print (last ~ /return/ ? last : names " =" last "\nreturn " names) "\n}" > path
    close(path)
  }' "$(dirname "$0")"/../prim/ops/*.cases
