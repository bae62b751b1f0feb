#!/usr/bin/env bash
# Each layer includes only those below it, and the command and Python only the public headers.
set -euo pipefail
cd "$(dirname "$0")/../.."
status=0
forbid() { if grep -rnE "#include [\"<]($2)" "$1"; then status=1; fi; }
forbid base '(symprim/)?(symshape|prim|lower)[/.]'
forbid symshape '(symprim/)?(prim|lower)[/.]'
forbid prim '(symprim/)?lower[/.]'
forbid cli '(base|symshape|prim|lower)/'
forbid python '(base|symshape|prim|lower)/'
((status == 0)) || echo "includes must point down: cli, python -> lower -> prim -> symshape -> base" >&2
exit $status
