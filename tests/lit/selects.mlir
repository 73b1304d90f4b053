// RUN: nereid-opt %s --simplify --narrow-comparisons --simplify --assign-layouts --branch-selects | FileCheck %s

!ptrs = tensor<1024x!tile.ptr<f32>>
!floats = tensor<1024xf32>
!longs = tensor<1024xi64>

// Both the start and the bound are multiples of the tile, so one comparison answers for all.
// CHECK-LABEL: "whole_tiles"
// CHECK: %[[INSIDE:.*]] = arith.cmpi slt, %arg1, %arg2 : i64
// CHECK: scf.if %[[INSIDE]]
// CHECK-NEXT: arith.divf
tile.kernel "whole_tiles" divisors [16, 1024, 1024, 1] {
^bb0(%p: !tile.ptr<f32>, %start: i64, %end: i64, %n: i32):
  %one = arith.constant 1 : i64
  %view = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %view : !ptrs -> !floats
  %iota = tile.iota : tensor<1024xi32>
  %wide = arith.extsi %iota : tensor<1024xi32> to !longs
  %starts = tile.splat %start : i64 -> !longs
  %ends = tile.splat %end : i64 -> !longs
  %index = arith.addi %starts, %wide : !longs
  %inside = arith.cmpi slt, %index, %ends : !longs
  %ratio = arith.divf %x, %x : !floats
  %y = arith.select %inside, %ratio, %x : tensor<1024xi1>, !floats
  tile.store %view, %y : !ptrs, !floats
}

// CHECK-LABEL: "any_bound"
// CHECK: arith.cmpi {{.*}} : tensor<1024xi32>
// CHECK-NOT: scf.if
tile.kernel "any_bound" divisors [16, 1024, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %start: i64, %end: i64, %n: i32):
  %one = arith.constant 1 : i64
  %view = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %view : !ptrs -> !floats
  %iota = tile.iota : tensor<1024xi32>
  %wide = arith.extsi %iota : tensor<1024xi32> to !longs
  %starts = tile.splat %start : i64 -> !longs
  %ends = tile.splat %end : i64 -> !longs
  %index = arith.addi %starts, %wide : !longs
  %inside = arith.cmpi slt, %index, %ends : !longs
  %ratio = arith.divf %x, %x : !floats
  %y = arith.select %inside, %ratio, %x : tensor<1024xi1>, !floats
  tile.store %view, %y : !ptrs, !floats
}

// CHECK-LABEL: "may_wrap"
// CHECK: arith.cmpi {{.*}} : tensor<1024xi64>
tile.kernel "may_wrap" divisors [16, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %start: i64, %end: i64, %n: i32):
  %one = arith.constant 1 : i64
  %view = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %view : !ptrs -> !floats
  %iota = tile.iota : tensor<1024xi32>
  %wide = arith.extsi %iota : tensor<1024xi32> to !longs
  %starts = tile.splat %start : i64 -> !longs
  %ends = tile.splat %end : i64 -> !longs
  %index = arith.addi %starts, %wide : !longs
  %inside = arith.cmpi slt, %index, %ends : !longs
  %twice = arith.addf %x, %x : !floats
  %y = arith.select %inside, %twice, %x : tensor<1024xi1>, !floats
  tile.store %view, %y : !ptrs, !floats
}

// CHECK-LABEL: "cheap_sides"
// CHECK-NOT: scf.if
tile.kernel "cheap_sides" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %wanted: i1, %n: i32):
  %one = arith.constant 1 : i64
  %view = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %view : !ptrs -> !floats
  %twice = arith.addf %x, %x : !floats
  %y = arith.select %wanted, %twice, %x : !floats
  tile.store %view, %y : !ptrs, !floats
}
