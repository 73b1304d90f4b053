// RUN: nereid-opt %s --fold-product-scales --remarks | FileCheck %s
// RUN: nereid-opt %s --fold-product-scales --no-reassociate | FileCheck %s --check-prefix=EXACT

!ptrs = tensor<16x16x!tile.ptr<f32>>
!floats = tensor<16x16xf32>
!line = tensor<1x16xi32>

// EXACT: tile.dot
// EXACT-NOT: tile.rare

// CHECK-LABEL: "a_scalar_scale_joins_that_of_the_rows"
// CHECK: %[[PRODUCT:.*]] = tile.dot
// CHECK: %[[BOTH:.*]] = arith.mulf %arg2, %{{.*}} : tensor<16x1xf32>
// CHECK: tile.math "abs"(%[[BOTH]])
// CHECK: %[[OPERAND:.*]] = arith.select %{{.*}}, %{{.*}}, %[[PRODUCT]] {tile.rare}
// CHECK: %[[SCALE:.*]] = arith.select %{{.*}}, %{{.*}}, %[[BOTH]]
// CHECK: %[[SCALES:.*]] = tile.broadcast %[[SCALE]]
// CHECK: %[[SCALED:.*]] = arith.mulf %[[OPERAND]], %[[SCALES]]
// CHECK: arith.addf %{{.*}}, %[[SCALED]]
tile.kernel "a_scalar_scale_joins_that_of_the_rows" divisors [1, 1, 1, 1, 1] {
^bb0(%in: !ptrs, %start: !floats, %a: tensor<16x1xf32>, %n: i32, %b: f32):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %rows = tile.broadcast %a : tensor<16x1xf32> -> !floats
  %columns = tile.splat %b : f32 -> !floats
  %total = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %start) -> !floats : i32 {
    %x = tile.load %in : !ptrs -> !floats
    %product = tile.dot ieee %x, %x, %start : !floats, !floats -> !floats
    %inner = arith.mulf %product, %rows : !floats
    %scaled = arith.mulf %inner, %columns : !floats
    %next = arith.addf %sum, %scaled : !floats
    scf.yield %next : !floats
  }
  tile.store %in, %total : !ptrs, !floats
}

// CHECK-LABEL: "a_scale_for_each_group_of_columns_is_tested_on_the_device"
// CHECK: %[[FIRST:.*]] = arith.divsi %{{.*}}, %arg5 : i32
// CHECK: %[[LAST:.*]] = arith.divsi %{{.*}}, %arg5 : i32
// CHECK: arith.cmpi eq, %[[FIRST]], %[[LAST]]
// CHECK: %[[SCALE:.*]] = tile.load %{{.*}} -> f32
// CHECK: %[[SCALES:.*]] = tile.splat %[[SCALE]]
// CHECK: arith.mulf %arg2, %[[SCALES]]
// CHECK: tile.rare
tile.kernel "a_scale_for_each_group_of_columns_is_tested_on_the_device" divisors [1, 1, 1, 1, 1, 1] {
^bb0(%in: !ptrs, %start: !floats, %a: tensor<16x1xf32>, %n: i32, %scales: !tile.ptr<f32>, %group: i32):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %rows = tile.broadcast %a : tensor<16x1xf32> -> !floats
  %i = tile.iota : tensor<16xi32>
  %column = tile.reshape %i : tensor<16xi32> -> !line
  %groups = tile.splat %group : i32 -> !line
  %index = arith.divsi %column, %groups : !line
  %bases = tile.splat %scales : !tile.ptr<f32> -> tensor<1x16x!tile.ptr<f32>>
  %at = tile.addptr %bases, %index : tensor<1x16x!tile.ptr<f32>>, !line
  %total = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %start) -> !floats : i32 {
    %b = tile.load %at : tensor<1x16x!tile.ptr<f32>> -> tensor<1x16xf32>
    %columns = tile.broadcast %b : tensor<1x16xf32> -> !floats
    %x = tile.load %in : !ptrs -> !floats
    %product = tile.dot ieee %x, %x, %start : !floats, !floats -> !floats
    %inner = arith.mulf %product, %rows : !floats
    %scaled = arith.mulf %inner, %columns : !floats
    %next = arith.addf %sum, %scaled : !floats
    scf.yield %next : !floats
  }
  tile.store %in, %total : !ptrs, !floats
}

// CHECK-LABEL: "a_scale_for_each_column_is_applied_as_written"
// CHECK-NOT: tile.rare
// CHECK: the scales are applied one by one
tile.kernel "a_scale_for_each_column_is_applied_as_written" divisors [1, 1, 1, 1, 1] {
^bb0(%in: !ptrs, %start: !floats, %a: tensor<16x1xf32>, %n: i32, %scales: !tile.ptr<f32>):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %rows = tile.broadcast %a : tensor<16x1xf32> -> !floats
  %i = tile.iota : tensor<16xi32>
  %column = tile.reshape %i : tensor<16xi32> -> !line
  %bases = tile.splat %scales : !tile.ptr<f32> -> tensor<1x16x!tile.ptr<f32>>
  %at = tile.addptr %bases, %column : tensor<1x16x!tile.ptr<f32>>, !line
  %total = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %start) -> !floats : i32 {
    %b = tile.load %at : tensor<1x16x!tile.ptr<f32>> -> tensor<1x16xf32>
    %columns = tile.broadcast %b : tensor<1x16xf32> -> !floats
    %x = tile.load %in : !ptrs -> !floats
    %product = tile.dot ieee %x, %x, %start : !floats, !floats -> !floats
    %inner = arith.mulf %product, %rows : !floats
    %scaled = arith.mulf %inner, %columns : !floats
    %next = arith.addf %sum, %scaled : !floats
    scf.yield %next : !floats
  }
  tile.store %in, %total : !ptrs, !floats
}
