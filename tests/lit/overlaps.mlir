// RUN: nereid-opt %s --assign-layouts --check-overlaps --schedule --allocate-shared --place-barriers | FileCheck %s
// RUN: nereid-opt %s --assign-layouts --check-overlaps --remarks | FileCheck %s --check-prefix=REMARK

!ptr = !tile.ptr<f32>
!ptrs = tensor<512x!ptr>
!floats = tensor<512xf32>

// REMARK: loads pass the loop's stores in each program that finds them apart
// CHECK-LABEL: "two_arguments"
// The first copy starts a load before its loop, and has no barrier.
// CHECK: tile.load
// CHECK: scf.for
// CHECK-NOT: tile.barrier
// CHECK: tile.load
// CHECK-NOT: tile.barrier
// CHECK: tile.store
// CHECK: } else {
// CHECK-NEXT: scf.for
// CHECK: tile.barrier
// CHECK-NEXT: tile.load
// CHECK: } {tile.apart = 3 : i64}
tile.kernel "two_arguments" divisors [16, 16, 1] {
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

// CHECK-LABEL: "one_argument"
// CHECK-NOT: tile.apart
tile.kernel "one_argument" divisors [16, 1] {
^bb0(%p: !ptr, %n: i32):
  %zero = arith.constant 0 : i32
  %side = arith.constant 512 : i32
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %side : i32 {
    %from = tile.addptr %p, %i : !ptr, i32
    %source = tile.view %from strides [%one] counts [%side] : !ptr -> !ptrs
    %x = tile.load %source : !ptrs -> !floats
    %to = tile.addptr %from, %n : !ptr, i32
    %target = tile.view %to strides [%one] counts [%side] : !ptr -> !ptrs
    tile.store %target, %x : !ptrs, !floats
  }
}

// REMARK: their addresses have no bounds that are known before it
// CHECK-LABEL: "scattered"
// CHECK-NOT: tile.apart
tile.kernel "scattered" divisors [16, 16, 16, 1] {
^bb0(%p: !ptr, %q: !ptr, %rows: !tile.ptr<i32>, %n: i32):
  %zero = arith.constant 0 : i32
  %side = arith.constant 512 : i32
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %side : i32 {
    %from = tile.addptr %p, %i : !ptr, i32
    %source = tile.view %from strides [%one] counts [%side] : !ptr -> !ptrs
    %x = tile.load %source : !ptrs -> !floats
    %entry = tile.addptr %rows, %i : !tile.ptr<i32>, i32
    %row = tile.load %entry : !tile.ptr<i32> -> i32
    %to = tile.addptr %q, %row : !ptr, i32
    %target = tile.view %to strides [%one] counts [%side] : !ptr -> !ptrs
    tile.store %target, %x : !ptrs, !floats
  }
}

// CHECK-LABEL: "in_place"
// CHECK-NOT: tile.barrier
tile.kernel "in_place" divisors [16, 1] {
^bb0(%p: !ptr, %n: i32):
  %zero = arith.constant 0 : i32
  %side = arith.constant 512 : i32
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %side : i32 {
    %from = tile.addptr %p, %i : !ptr, i32
    %row = tile.view %from strides [%one] counts [%side] : !ptr -> !ptrs
    %x = tile.load %row : !ptrs -> !floats
    tile.store %row, %x : !ptrs, !floats
  }
}

// CHECK-LABEL: "in_place_by_half_steps"
// CHECK: tile.barrier
// CHECK-NEXT: tile.load
tile.kernel "in_place_by_half_steps" divisors [16, 1] {
^bb0(%p: !ptr, %n: i32):
  %zero = arith.constant 0 : i32
  %half = arith.constant 256 : i32
  %side = arith.constant 512 : i32
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %n step %half : i32 {
    %from = tile.addptr %p, %i : !ptr, i32
    %row = tile.view %from strides [%one] counts [%side] : !ptr -> !ptrs
    %x = tile.load %row : !ptrs -> !floats
    tile.store %row, %x : !ptrs, !floats
  }
}
