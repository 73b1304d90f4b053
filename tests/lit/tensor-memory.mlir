// RUN: nereid-opt %s --place-on-waves --target=sm_100a | nereid-opt | FileCheck %s

// The consumers are the first role, the producer the second, and the issuer the third.

!ptrs = tensor<64x64x!tile.ptr<f16>>
!halves = tensor<64x64xf16>
!floats = tensor<64x64xf32>

// CHECK-LABEL: "a_sum_from_zero_goes_to_the_issuer"
// CHECK-SAME: wave.columns = 128
// CHECK: %[[OPERANDS:.*]] = wave.channel 4 fills 1 drains 1
// CHECK: %[[SUMS:.*]] = wave.channel 2 fills 1 drains 4
// CHECK: wave.alloc 2 {{.*}} !wave.buffer<tensor, tensor<64x64xf32>, []>
// CHECK: wave.roles waves [4, 2, 2] threads [128, 1, 1]
// CHECK-NOT: wave.get %[[OPERANDS]]
// CHECK: wave.get %[[SUMS]]
// CHECK: scf.if
// CHECK: wave.read
// CHECK: wave.release %[[SUMS]]
// CHECK-NOT: wave.mma
// CHECK: }, {
// CHECK: wave.copy map
// CHECK: }, {
// CHECK: %[[SUM:.*]] = wave.acquire %[[SUMS]]
// CHECK: scf.for
// CHECK: %[[SLOT:.*]] = wave.get %[[OPERANDS]]
// CHECK: wave.issue
// CHECK-NEXT: wave.release %[[OPERANDS]][%[[SLOT]]] products
// CHECK: wave.publish %[[SUMS]][%[[SUM]]] products
tile.kernel "a_sum_from_zero_goes_to_the_issuer" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %stride: i64):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %to = tile.view %q strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// CHECK-LABEL: "a_store_in_the_loop_keeps_the_sum_with_the_consumers"
// CHECK-NOT: wave.issue
// CHECK: wave.ready {{.*}} {wave.columns = array<i32: 0, 0, 0>}
// CHECK: wave.mma warp_group {{.*}} : !wave.buffer<{{.*}}>, !wave.token<
// CHECK-NOT: wave.issue
tile.kernel "a_store_in_the_loop_keeps_the_sum_with_the_consumers" divisors [16, 16, 16, 16, 4] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %stride: i64, %progress: !tile.ptr<i32>):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %to = tile.view %q strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    tile.store %progress, %k : !tile.ptr<i32>, i32
    scf.yield %next : !floats
  }
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}
