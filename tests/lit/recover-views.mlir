// RUN: nereid-opt %s --recover-views | FileCheck %s

!ptrs = tensor<64x!tile.ptr<f32>>
!ints = tensor<64xi32>
!floats = tensor<64xf32>

// CHECK-LABEL: "a_bound_becomes_a_count"
// CHECK: %[[VIEW:.*]] = tile.view
// CHECK: tile.store %[[VIEW]], %{{[a-z0-9]*}} :
tile.kernel "a_bound_becomes_a_count" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32, %x: !floats):
  %i = tile.iota : !ints
  %ns = tile.splat %n : i32 -> !ints
  %inside = arith.cmpi slt, %i, %ns : !ints
  %ps = tile.splat %p : !tile.ptr<f32> -> !ptrs
  %at = tile.addptr %ps, %i : !ptrs, !ints
  tile.store %at, %x if %inside : !ptrs, !floats, tensor<64xi1>
}

// CHECK-LABEL: "a_lower_bound_stays_a_mask"
// CHECK: %[[VIEW:.*]] = tile.view
// CHECK: tile.store %[[VIEW]], %{{.*}} if
tile.kernel "a_lower_bound_stays_a_mask" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32, %x: !floats):
  %i = tile.iota : !ints
  %ns = tile.splat %n : i32 -> !ints
  %inside = arith.cmpi sge, %i, %ns : !ints
  %ps = tile.splat %p : !tile.ptr<f32> -> !ptrs
  %at = tile.addptr %ps, %i : !ptrs, !ints
  tile.store %at, %x if %inside : !ptrs, !floats, tensor<64xi1>
}

// CHECK-LABEL: "wrapped_elements_that_are_never_stored"
// CHECK-NOT: arith.remui %{{.*}} : tensor
// CHECK: %[[VIEW:.*]] = tile.view
// CHECK: tile.load %[[VIEW]]
tile.kernel "wrapped_elements_that_are_never_stored" divisors [16, 16, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32):
  %i = tile.iota : !ints
  %ns = tile.splat %n : i32 -> !ints
  %wrapped = arith.remui %i, %ns : !ints
  %ps = tile.splat %p : !tile.ptr<f32> -> !ptrs
  %from = tile.addptr %ps, %wrapped : !ptrs, !ints
  %x = tile.load %from : !ptrs -> !floats
  %inside = arith.cmpi slt, %i, %ns : !ints
  %qs = tile.splat %q : !tile.ptr<f32> -> !ptrs
  %to = tile.addptr %qs, %i : !ptrs, !ints
  tile.store %to, %x if %inside : !ptrs, !floats, tensor<64xi1>
}

// CHECK-LABEL: "wrapped_elements_that_are_stored"
// CHECK: %[[FROM:.*]] = tile.addptr %{{.*}} : tensor
// CHECK: tile.load %[[FROM]]
tile.kernel "wrapped_elements_that_are_stored" divisors [16, 16, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32):
  %i = tile.iota : !ints
  %ns = tile.splat %n : i32 -> !ints
  %wrapped = arith.remui %i, %ns : !ints
  %ps = tile.splat %p : !tile.ptr<f32> -> !ptrs
  %from = tile.addptr %ps, %wrapped : !ptrs, !ints
  %x = tile.load %from : !ptrs -> !floats
  %qs = tile.splat %q : !tile.ptr<f32> -> !ptrs
  %to = tile.addptr %qs, %i : !ptrs, !ints
  tile.store %to, %x : !ptrs, !floats
}
