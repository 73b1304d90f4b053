// RUN: nereid-opt %s --place-on-waves --target=sm_90a | FileCheck %s

!ptrs = tensor<64x64x!tile.ptr<f16>>
!halves = tensor<64x64xf16>
!floats = tensor<64x64xf32>
!sums = tensor<64x64x!tile.ptr<f32>>

// CHECK-LABEL: "a_relaxed_addition_goes_by_the_copy_engine"
// CHECK-SAME: float 4 at 1
// CHECK-NOT: tile.atomic
// CHECK: wave.store_bulk adds
// CHECK-NOT: tile.atomic
tile.kernel "a_relaxed_addition_goes_by_the_copy_engine" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f32>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f32> -> !sums
  %old = tile.atomic fadd relaxed device %to, %sum : !sums, !floats
}

// CHECK-LABEL: "an_addition_that_orders_does_not"
// CHECK-NOT: wave.store_bulk
// CHECK: tile.atomic fadd
// CHECK-NOT: wave.store_bulk
tile.kernel "an_addition_that_orders_does_not" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f32>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f32> -> !sums
  %old = tile.atomic fadd acqrel device %to, %sum : !sums, !floats
}

// CHECK-LABEL: "an_addition_whose_result_is_used_does_not"
// CHECK-NOT: wave.store_bulk
// CHECK: tile.atomic fadd
// CHECK-NOT: wave.store_bulk
tile.kernel "an_addition_whose_result_is_used_does_not" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f32>, %n: i32, %r: !tile.ptr<f32>):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f32> -> !sums
  %old = tile.atomic fadd relaxed device %to, %sum : !sums, !floats
  %log = tile.view %r strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f32> -> !sums
  tile.store %log, %old : !sums, !floats
}
