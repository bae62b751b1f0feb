#!/usr/bin/env bash
# Writes each op's test cases into a folder as programs, for the text fuzzer to start from.
set -euo pipefail
awk -F'|' -v folder="$1" '
  FNR == 1 { split("", bodies); bodies_count = 0 }
  /^func / { bodies[++bodies_count] = $0; next }
  /^#/ || NF < 4 { next }
  {
    count = split($2, statements, ";")
    path = folder "/case-" NR
    # Each body that the case needs, which may need one above it in turn.
    wanted = $2
    needed = ""
    for (i = bodies_count; i > 0; i--) {
      name = substr(bodies[i], 6, index(bodies[i], "(") - 6)
      if (!index(wanted, "@" name)) continue
      wanted = wanted bodies[i]
      needed = bodies[i] "\n" needed
    }
    print needed "func f(" $1 ") {" > path
    for (i = 1; i < count; i++) print statements[i] > path
    last = statements[count]
    names = "%r"
    for (more = gsub(/;/, ";", $4); more > 0; more--) names = names ", %r" more
    print (last ~ /return/ ? last : names " =" last "\nreturn " names) "\n}" > path
    close(path)
  }' "$(dirname "$0")"/../prim/ops/*.cases
