#!/bin/sh
# A script against what release 0.2 adds to the command line. Run it in an empty folder.
set -eux
affine=$(dirname "$0")/../release_0.1/affine.json

tenon inspect "$affine" --typical-dim batch=16 --remarks --json | grep -q '"typical_dims" *:'
tenon compile "$affine" --emit layout -o affine.mlir
tenon check affine.mlir
tenon convert "$affine" --name affine -o affine.checkpoint
tenon convert --checkpoint affine.checkpoint -o affine.safetensors
tenon check "$affine" --checkpoint affine.safetensors
tenon inspect "$(dirname "$0")/repeat.json" --max-size y=4 --json | grep -q '"largest_shape" *:'
tenon check "$(dirname "$0")/seeded.json" --seed 7
tenon inspect "$(dirname "$0")/listed.onnx" --length parts=2 | grep -q 'parts\.1'
tenon inspect "$affine" --output-tensor 'prod*[-1:,0]' --json | grep -qF '"product[-1:,0]"'
tenon inspect "$(dirname "$0")/cache.json" --state past=present --max-dim length=8 \
  --state-type f16 --json | grep -q '"f16"'
summing=$(dirname "$0")/summing.json
tenon inspect "$summing" --state sum=next --grad w --eval "$summing" --json | grep -q '"evaluate" *:'
tenon inspect "$summing" --grad w --memory-budget 1M --json | grep -q '"saved_bytes" *:'

tenon compile "$affine" --target wasm32-wasip1 -o web.mjs
ls web.d.mts web.wasm web.relaxed.wasm web.weights

own=$(dirname "$0")/own
echo 'int tenon_op_scale(void *call) { return call != 0; }' | cc -shared -fPIC -xc - -o libown.so
tenon compile "$own.onnx" --operators "$own.json" --link libown.so -o own.so
tenon inspect own.so | grep -q tenon_op_scale
tenon check "$affine" --quantize int4 --precision int8
tenon inspect "$affine" --derivative w --grad w --order 2 | grep -q derivative_w

tenon compile "$affine" --dim batch=1 --target riscv32-unknown-elf --cpu generic-rv32+m+f+noc \
  --abi ilp32 --diagnostics -o board.o
grep -q BOARD_STACK_SIZE board.h
tenon inspect "$affine" --target arm-none-eabi --cpu cortex-m0 --json | grep -q '"flash_bytes" *:'
