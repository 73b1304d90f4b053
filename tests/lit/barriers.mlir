// RUN: nereid-opt %s --target=gfx942 --assign-layouts --allocate-shared --place-barriers | FileCheck %s
// RUN: nereid-opt %s --assign-layouts --allocate-shared --place-barriers | FileCheck %s --check-prefix=FULL
// RUN: nereid-opt %s --stop-at-assertions | FileCheck %s --check-prefix=STOP

!ptrs = tensor<1024x!tile.ptr<f32>>
!floats = tensor<1024xf32>

// CHECK-LABEL: "in_place"
// CHECK-NOT: tile.barrier
tile.kernel "in_place" divisors [16, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32):
  %one = arith.constant 1 : i64
  %view = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %view : !ptrs -> !floats
  tile.store %view, %x : !ptrs, !floats
}

// CHECK-LABEL: "a_stride_may_be_zero"
// CHECK: tile.load
// CHECK-NEXT: tile.barrier
tile.kernel "a_stride_may_be_zero" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32, %stride: i64):
  %view = tile.view %p strides [%stride] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %view : !ptrs -> !floats
  tile.store %view, %x : !ptrs, !floats
}

// Where every barrier orders global memory, that of the reduction serves.
// FULL-LABEL: "two_arguments"
// FULL-NOT: tile.barrier
// FULL-LABEL: "an_assertion"
// CHECK-LABEL: "two_arguments"
// CHECK: tile.barrier
// One thread makes both stores.
// CHECK-NEXT: tile.store
// CHECK-NEXT: tile.store
tile.kernel "two_arguments" divisors [16, 16, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32):
  %one = arith.constant 1 : i64
  %view = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %view : !ptrs -> !floats
  %sum = tile.reduce %x along 0 : (!floats) -> f32 {
  ^bb0(%l: f32, %r: f32):
    %s = arith.addf %l, %r : f32
    tile.yield %s : f32
  }
  tile.store %q, %sum : !tile.ptr<f32>, f32
  tile.store %p, %sum : !tile.ptr<f32>, f32
}

// STOP-NOT: wave.stop
// STOP-LABEL: "an_assertion"
// STOP: tile.assert
// STOP: tile.reduce
// STOP: scf.if
// STOP-NEXT: wave.stop
tile.kernel "an_assertion" divisors [1, 1] {
^bb0(%p: !tile.ptr<i32>, %n: i32):
  %i = tile.iota : tensor<1024xi32>
  %ns = tile.splat %n : i32 -> tensor<1024xi32>
  %holds = arith.cmpi slt, %i, %ns : tensor<1024xi32>
  tile.assert %holds, "too short" : tensor<1024xi1>
  tile.store %p, %n : !tile.ptr<i32>, i32
}
