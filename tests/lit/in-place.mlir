// RUN: nereid-opt %s --assign-layouts --check-overlaps | FileCheck %s

!ptr = !tile.ptr<f32>
!ptrs = tensor<512x!ptr>
!floats = tensor<512xf32>

// The rows start alike in two iterations, and a step passes a whole row.
// CHECK-LABEL: "the_same_rows_pass_the_check"
// CHECK-COUNT-2: arith.cmpi eq
// CHECK: arith.cmpi sge
// CHECK: tile.apart
tile.kernel "the_same_rows_pass_the_check" divisors [16, 16, 1] {
^bb0(%p: !ptr, %q: !ptr, %n: i32):
  %zero = arith.constant 0 : i32
  %side = arith.constant 512 : i32
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %side : i32 {
    %from = tile.addptr %p, %i : !ptr, i32
    %source = tile.view %from strides [%one] counts [%side] : !ptr -> !ptrs
    %x = tile.load %source : !ptrs -> !floats
    %to = tile.addptr %q, %i : !ptr, i32
    %target = tile.view %to strides [%one] counts [%side] : !ptr -> !ptrs
    tile.store %target, %x : !ptrs, !floats
  }
}

// Two iterations say nothing about the rest.
// CHECK-LABEL: "rows_that_stop_moving_must_be_apart"
// CHECK-NOT: arith.cmpi eq
// CHECK: tile.apart
tile.kernel "rows_that_stop_moving_must_be_apart" divisors [16, 16, 1] {
^bb0(%p: !ptr, %q: !ptr, %n: i32):
  %zero = arith.constant 0 : i32
  %side = arith.constant 512 : i32
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %side : i32 {
    %from = tile.addptr %p, %i : !ptr, i32
    %source = tile.view %from strides [%one] counts [%side] : !ptr -> !ptrs
    %x = tile.load %source : !ptrs -> !floats
    %held = arith.minsi %i, %side : i32
    %to = tile.addptr %q, %held : !ptr, i32
    %target = tile.view %to strides [%one] counts [%side] : !ptr -> !ptrs
    tile.store %target, %x : !ptrs, !floats
  }
}
