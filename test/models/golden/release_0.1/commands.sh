#!/bin/sh
# A script against the command line of release 0.1. Run it in an empty folder that has x.npy, which
# is f32[2, 3], and one.npy, which is an f32 scalar.
set -eux
here=$(dirname "$0")
affine=$here/affine.json

exits_with() {
  expected=$1
  shift
  "$@" && actual=0 || actual=$?
  test $actual = "$expected"
}

has_keys() {
  file=$1
  shift
  for key; do grep -q "\"$key\" *:" "$file"; done
}

tenon --version | grep -q '^tenon [0-9]*\.[0-9]*\.[0-9]'
tenon compile --help >/dev/null
exits_with 1 tenon compile missing.onnx -o missing.o
exits_with 2 tenon compile --no-such-flag

tenon compile "$affine" -o my-net.a --dim batch=2 --cpu portable --depfile net.d --weights embed
grep -q MY_NET_Y_SHAPE my-net.h
grep -q affine.json net.d
tenon compile "$affine" -o arm.o --target aarch64-linux-gnu --cpu cortex-a72 --precision bf16 \
  --shape /Input.1=2x3 -O0 --no-winograd
tenon compile "$affine" -o gpu.o --device opencl
tenon compile "$affine" --emit asm >/dev/null
tenon compile "$here/stream.json" -o stream.o --state total=next_total --state 'p*=next_p*' \
  --max-dim length=4
tenon compile "$affine" -o net.so --name affine --cpu native --weights file \
  --grad @weights --complex-grad torch

tenon run net.so --input /Input.1=x.npy --output-dir data --output-format npy --threads 2
tenon run "$affine" --input x.npy --output-dir gradients --output-format pb --cpu baseline \
  --variant baseline
test -f gradients/output_0.pb
tenon run "$affine" --input x.npy data/output_0.npy --output-dir gradients --grad b --loss mse \
  --cotangent one.npy
test -f gradients/grad_0.npy
cp x.npy data/input_0.npy
tenon check "$affine" --data data

tenon convert "$affine" -o fixed.tenon --const /Input.1=x.npy --output-tensor product
tenon convert fixed.tenon -o fixed.json
exits_with 1 tenon check "$affine" --signature serving_default
exits_with 1 tenon check "$affine" --checkpoint missing.checkpoint
exits_with 1 tenon check "$affine" --device webgpu --gpu 'no such device'

tenon bench net.so --iterations 3 --json --profile --trace trace.json --html profile.html >bench.json
has_keys bench.json median_us min_us mean_us p90_us iterations calls_per_iteration threads variant \
  inputs profile function step name kernel shape ops nodes launches flops bytes gflops_per_second \
  gigabytes_per_second
has_keys trace.json traceEvents
tenon inspect net.so --json >inspect.json
has_keys inspect.json name compiler_version triple variants dims inputs outputs type shape \
  weight_bytes steps arena size lower_bound
tenon devices --json >devices.json
