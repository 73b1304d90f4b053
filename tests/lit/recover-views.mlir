// RUN: nereid-opt %s --recover-views --simplify | FileCheck %s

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

// CHECK-LABEL: "a_lower_bound_becomes_a_start"
// CHECK: %[[VIEW:.*]] = tile.view {{.*}} starts[
// CHECK: tile.store %[[VIEW]], %{{[a-z0-9]*}} :
tile.kernel "a_lower_bound_becomes_a_start" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32, %x: !floats):
  %i = tile.iota : !ints
  %ns = tile.splat %n : i32 -> !ints
  %inside = arith.cmpi sge, %i, %ns : !ints
  %ps = tile.splat %p : !tile.ptr<f32> -> !ptrs
  %at = tile.addptr %ps, %i : !ptrs, !ints
  tile.store %at, %x if %inside : !ptrs, !floats, tensor<64xi1>
}

// CHECK-LABEL: "a_hole_stays_a_mask"
// CHECK: %[[VIEW:.*]] = tile.view %{{.*}} counts[%c64_i32] {
// CHECK: tile.store %[[VIEW]], %{{.*}} if
tile.kernel "a_hole_stays_a_mask" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32, %x: !floats):
  %i = tile.iota : !ints
  %ns = tile.splat %n : i32 -> !ints
  %inside = arith.cmpi ne, %i, %ns : !ints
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

// CHECK-LABEL: "an_atomic_takes_a_view"
// CHECK: %[[VIEW:.*]] = tile.view
// CHECK: tile.atomic fadd relaxed device %[[VIEW]], %{{[a-z0-9]*}} :
tile.kernel "an_atomic_takes_a_view" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32, %x: !floats):
  %i = tile.iota : !ints
  %ns = tile.splat %n : i32 -> !ints
  %inside = arith.cmpi slt, %i, %ns : !ints
  %ps = tile.splat %p : !tile.ptr<f32> -> !ptrs
  %at = tile.addptr %ps, %i : !ptrs, !ints
  %old = tile.atomic fadd relaxed device %at, %x if %inside : !ptrs, !floats, tensor<64xi1>
}

// CHECK-LABEL: "an_atomic_on_loaded_places_does_not"
// CHECK-NOT: tile.view
// CHECK: tile.atomic
tile.kernel "an_atomic_on_loaded_places_does_not" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %table: tensor<64x!tile.ptr<i32>>, %x: !floats):
  %bins = tile.load %table : tensor<64x!tile.ptr<i32>> -> !ints
  %ps = tile.splat %p : !tile.ptr<f32> -> !ptrs
  %at = tile.addptr %ps, %bins : !ptrs, !ints
  %old = tile.atomic fadd relaxed device %at, %x : !ptrs, !floats
}

!square = tensor<64x64x!tile.ptr<f32>>
!places = tensor<64x64xi32>

// CHECK-LABEL: "loaded_rows_are_an_indexed_dimension"
// CHECK: %[[ROWS:.*]] = tile.load
// CHECK: %[[OFFSETS:.*]] = arith.extsi %[[ROWS]]
// CHECK: %[[VIEW:.*]] = tile.view %{{.*}} strides[%c0_i64, %c1_i64] {{.*}} indexed 0 by %[[OFFSETS]]
// CHECK: tile.store %[[VIEW]]
tile.kernel "loaded_rows_are_an_indexed_dimension" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %table: tensor<64x!tile.ptr<i32>>, %x: tensor<64x64xf32>):
  %rows = tile.load %table : tensor<64x!tile.ptr<i32>> -> !ints
  %column = tile.reshape %rows : !ints -> tensor<64x1xi32>
  %down = tile.broadcast %column : tensor<64x1xi32> -> !places
  %i = tile.iota : !ints
  %row = tile.reshape %i : !ints -> tensor<1x64xi32>
  %across = tile.broadcast %row : tensor<1x64xi32> -> !places
  %offsets = arith.addi %down, %across : !places
  %ps = tile.splat %p : !tile.ptr<f32> -> !square
  %at = tile.addptr %ps, %offsets : !square, !places
  tile.store %at, %x : !square, tensor<64x64xf32>
}

// CHECK-LABEL: "two_loaded_dimensions_are_no_view"
// CHECK-NOT: tile.view
// CHECK: tile.store
tile.kernel "two_loaded_dimensions_are_no_view" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %table: tensor<64x!tile.ptr<i32>>, %x: tensor<64x64xf32>):
  %rows = tile.load %table : tensor<64x!tile.ptr<i32>> -> !ints
  %column = tile.reshape %rows : !ints -> tensor<64x1xi32>
  %down = tile.broadcast %column : tensor<64x1xi32> -> !places
  %row = tile.reshape %rows : !ints -> tensor<1x64xi32>
  %across = tile.broadcast %row : tensor<1x64xi32> -> !places
  %offsets = arith.addi %down, %across : !places
  %ps = tile.splat %p : !tile.ptr<f32> -> !square
  %at = tile.addptr %ps, %offsets : !square, !places
  tile.store %at, %x : !square, tensor<64x64xf32>
}
