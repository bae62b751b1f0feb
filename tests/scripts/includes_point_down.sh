#!/usr/bin/env bash
# Each folder includes only those before it here, and the command and Python only the public headers.
set -euo pipefail
cd "$(dirname "$0")/../.."
order=(base symshape prim/{tensor,graph,rules,ops,passes,eval,formats,api}
  lower/{runtime,host,loop,graph,translate,prepare,fuse,plan,backend,pipeline,api,sweep})
status=0
forbid() { if grep -rnE "#include [\"<]($1)" "${@:2}"; then status=1; fi; }
for ((i = 1; i < ${#order[@]}; i++)); do
  for earlier in "${order[@]:0:i}"; do forbid "${order[i]}[/.]" "$earlier"*; done
done
forbid 'symprim/(symshape|prim|lower)' base
forbid 'symprim/(prim|lower)' symshape
forbid 'symprim/lower' prim
forbid '(base|symshape|prim|lower)/' cli python
((status == 0)) || echo "includes must point down: ${order[*]}" >&2
exit $status
