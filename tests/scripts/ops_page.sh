#!/usr/bin/env bash
# Prints docs/ops.md. usage: ops_page.sh SYMPRIM
set -euo pipefail
cat <<'TEXT'
# Ops

`./dev docs` writes this page from the op table. `symprim ops NAME` also shows a decomposition.
Every op `X` with a floating-point operand and result has an `X_grad`; see
[the text format](reference/text-format.md#gradients). [Signatures](internals/adding-an-op.md#signatures) explains the kinds.
TEXT
for kind in primitive composite; do
  printf '\n## %ss\n\n| signature | meaning |\n| --- | --- |\n' "${kind^}"
  for op in $("$1" ops | awk -v kind=$kind '$2 == kind { print $1 }'); do
    "$1" ops "$op" | sed -n 's/|/\\|/g; 1h; 2{x; G; s/\(.*\)\n\(.*\)/| `\1` | \2 |/p}'
  done
done
