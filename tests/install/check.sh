#!/usr/bin/env bash
# Uses symprim in each way that it is shipped, from an empty folder. Needs a built build/.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export SYMPRIM_CACHE_DIR=$work/cache

# expect PATTERN COMMAND...
expect() {
  local said
  said=$("${@:2}")
  grep -Eq "$1" <<<"$said" || { echo "${*:2} did not print /$1/:"$'\n'"$said" >&2; exit 1; }
  echo "ok: ${*:2}"
}
quietly() { "$@" >log 2>&1 || { cat log >&2; exit 1; }; }
ran='n = 2: dc starts at 4'

# The archive is unpacked somewhere else than it was made for, which must not matter.
quietly cpack --config "$root/build/CPackConfig.cmake" -B packages
expect 'man1/symprim.1' dpkg-deb --contents packages/*.deb
expect 'doc/symprim/NOTICE' dpkg-deb --contents packages/*.deb
expect 'doc/symprim/NOTICE' tar -tf packages/*.tar.gz
mkdir prefix && tar -xf packages/*.tar.gz -C prefix --strip-components=1
cp -r "$root/docs/examples" .
library=$(find prefix -name libsymprim.so)

quietly cmake -S examples -B installed -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix"
quietly ninja -C installed
expect "$ran" installed/quickstart
expect 't // 2 is from 0 to 256' installed/prove
expect "sum +from softmax_grad 'net.toy' +line 8 f32 \(mul 2 rows\) 1" installed/host_compiler
expect 'mixed .*native = interpreter = reference' installed/custom_op
expect 'step 4000: loss 0.00' installed/training_loop

read -ra flags <<<"$(PKG_CONFIG_PATH=$(dirname "$library")/pkgconfig pkg-config --cflags --libs symprim)"
cc examples/quickstart.c "${flags[@]}" -Wl,-rpath,"$work/$(dirname "$library")" -o linked
expect "$ran" ./linked
{
  printf '#include <stdio.h>\n#include <symprim/prim.h>\nint main(void) {\n'
  sed -n '/^```c$/,/^```$/{/^```/!p}' "$root/README.md"
  echo '}'
} >readme.c
cc -Wall -Werror readme.c "${flags[@]}" -Wl,-rpath,"$work/$(dirname "$library")" -o readme
expect '^softmax$' ./readme
read -ra flags <<<"$(PKG_CONFIG_PATH=$(dirname "$library")/pkgconfig pkg-config --static --cflags --libs symprim)"
cc examples/quickstart.c -Wl,-Bstatic "${flags[@]/#-lm/-Wl,-Bdynamic,-lm}" -o static
expect "$ran" ./static
expect 'SONAME +libsymprim.so.0' objdump -p "$library"
echo '#include <symprim/lower.h>' | c++ -std=c++11 -Wall -Wextra -pedantic -Werror -fsyntax-only -Iprefix/include -x c++ -
nm -D --defined-only --format=just-symbols "$library" | LC_ALL=C sort | diff - "$root/tests/install/exported_symbols.txt"
# Measured as all their code once linked, without the optional formats.
mapfile -t objects < <(ninja -C "$root/build" -t targets all | grep -Eo '^(base|symshape|prim)/.*\.o' |
  grep -Ev '/(formats/(onnx|paddle|import|stablehlo)|protobuf)/')
cc -shared -s -o both.so "${objects[@]/#/$root/build/}"
size=$(wc -c <both.so)
echo "symshape and prim, stripped: $size bytes"
((size < 1000000))
size=$(wc -c <"$library")
echo "the shared library, stripped: $size bytes"
((size < 4000000))
if objdump -p "$library" prefix/bin/symprim | grep 'NEEDED.*json-c'; then
  echo "the package needs json-c where it runs" >&2
  exit 1
fi

prefix/bin/symprim lower examples/concat_grad.prim -o concat_grad.c
for compiler in gcc clang; do
  "$compiler" -std=c11 -O2 -Wall -Wextra -Werror -I. examples/standalone.c concat_grad.c -lm -o "standalone-$compiler"
  expect 'dc has 4 rows and starts at 9' "./standalone-$compiler"
done

# A repository of the files as they are now, committed or not.
mkdir source
git -C "$root" ls-files -z --cached --others --exclude-standard | tar -C "$root" --null -T - --ignore-failed-read -c | tar -x -C source
git -C source init -q -b main && git -C source add . && git -C source -c user.name=test -c user.email=test@localhost commit -qm test

quickly='SYMPRIM_RUNTIME_FLAGS=-O0;-DSMALL_CODE'
quietly cmake -S examples -B fetched -G Ninja -D"$quickly" -DSYMPRIM_URL="file://$work/source"
quietly ninja -C fetched quickstart
expect "$ran" fetched/quickstart

python3 -m venv venv
cat >run.py <<'PYTHON'
import numpy, symprim
a, b, c, dy = (numpy.arange(3 * n, dtype="f4").reshape(n, 3) for n in (2, 1, 4, 7))
print("dc starts at", symprim.load("examples/concat_grad.prim").compile()(a, b, c, dy)[2][0, 0])
PYTHON
quietly venv/bin/pip install "$root"/build/wheel/*.whl
expect 'dc starts at 9' venv/bin/python run.py
cat >train.py <<'PYTHON'
import symprim
step = symprim.parse("func f(%w: f32[n]) {\n%y = dot(%w, %w)\nreturn %y\n}").grad().compile()
print(step.backend, *step([1, 2], 1))
PYTHON
expect 'interpreter 5.0 \[2. 4.\]' env PATH=/nowhere venv/bin/python train.py
expect 'protobuf-c' cat venv/lib/*/site-packages/symprim-*/licenses/NOTICE
expect 'json-c' cat venv/lib/*/site-packages/symprim-*/licenses/NOTICE
cp "$root/tests/fuzz/corpus/paddle/samples_2" model.json
expect 'tanh' venv/bin/python -c 'import symprim; print(symprim.load("model.json"))'
if objdump -p venv/lib/*/site-packages/symprim/*.so | grep NEEDED | grep -Ev 'lib(c|m|dl|pthread)\.so|ld-linux'; then
  echo "the wheel needs more than the C library" >&2
  exit 1
fi
quietly venv/bin/pip uninstall -y symprim
quietly venv/bin/pip install -Ccmake.build-type=None -Ccmake.define."$quickly" "git+file://$work/source"
expect 'dc starts at 9' venv/bin/python run.py
