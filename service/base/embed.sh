#!/bin/sh
# Prints the C file that embeds the given files, for asset.h.
set -eu
echo '#include "outboxd/base/asset.h"'
index=0
for path; do
    index=$((index + 1))
    printf '__asm__(".pushsection .rodata\\nasset_%d: .incbin \\"%s\\"\\n.byte 0\\n.popsection");\n' "$index" "$path"
    printf 'extern const char asset_%d[] __attribute__((visibility("hidden")));\n' "$index"
done
echo 'const struct asset asset_table[] = {'
index=0
for path; do
    index=$((index + 1))
    printf '    {"%s", asset_%d},\n' "$path" "$index"
done
echo '    {0, 0},'
echo '};'
