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

// RUN: nereid-opt %s --widen-rows --num-warps=1 | FileCheck %s --check-prefix=WIDE

// WIDE-LABEL: "unaligned_rows"
// WIDE-COUNT-2: tile.load %{{.*}} {wave.overhangs}
// The second row is stored, so its order matters.
// WIDE: tile.reduce
// WIDE-NOT: wave.overhangs
tile.kernel "unaligned_rows" divisors [4, 4, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32):
  %one = arith.constant 1 : i64
  %from = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> tensor<512x!tile.ptr<f32>>
  %to = tile.view %q strides [%one] counts [%n] : !tile.ptr<f32> -> tensor<512x!tile.ptr<f32>>
  %x = tile.load %from : tensor<512x!tile.ptr<f32>> -> tensor<512xf32>
  %sum = tile.reduce %x along 0 : (tensor<512xf32>) -> f32 {
  ^bb0(%l: f32, %r: f32):
    %s = arith.addf %l, %r : f32
    tile.yield %s : f32
  }
  tile.store %q, %sum : !tile.ptr<f32>, f32
  %y = tile.load %from : tensor<512x!tile.ptr<f32>> -> tensor<512xf32>
  tile.store %to, %y : tensor<512x!tile.ptr<f32>>, tensor<512xf32>
}
