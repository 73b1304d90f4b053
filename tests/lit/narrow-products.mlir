// RUN: nereid-opt %s --narrow-products --target=sm_90a | FileCheck %s
// RUN: nereid-opt %s --narrow-products --target=gfx90a | FileCheck %s --check-prefix=FLUSHES

!ptrs = tensor<16x16x!tile.ptr<f32>>
!floats = tensor<16x16xf32>
!brains = tensor<16x16xbf16>
!halves = tensor<16x16xf16>
!bools = tensor<16x16xi1>

// FLUSHES-NOT: tile.dot ieee {{.*}}bf16

// CHECK-LABEL: "a_triangle_of_ones"
// CHECK: tile.dot ieee %{{.*}}, %arg1, %arg3 : tensor<16x16xbf16>, tensor<16x16xbf16>
tile.kernel "a_triangle_of_ones" divisors [1, 1, 1, 1] {
^bb0(%out: !ptrs, %x: !brains, %below: !bools, %sum: !floats):
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %ones = tile.splat %one : f32 -> !floats
  %mask = arith.select %below, %ones, %zeros : !bools, !floats
  %wide = tile.fp_cast %x : !brains -> !floats
  %y = tile.dot tf32 %mask, %wide, %sum : !floats, !floats -> !floats
  tile.store %out, %y : !ptrs, !floats
}

// CHECK-LABEL: "a_constant_with_nine_bits"
// CHECK: tile.dot tf32
tile.kernel "a_constant_with_nine_bits" divisors [1, 1, 1] {
^bb0(%out: !ptrs, %x: !brains, %sum: !floats):
  %number = arith.constant 257.0 : f32
  %all = tile.splat %number : f32 -> !floats
  %wide = tile.fp_cast %x : !brains -> !floats
  %y = tile.dot tf32 %all, %wide, %sum : !floats, !floats -> !floats
  tile.store %out, %y : !ptrs, !floats
}

// CHECK-LABEL: "two_types_and_full_precision"
// CHECK: tile.dot tf32 {{.*}} : tensor<16x16xf32>
// CHECK: tile.dot ieee {{.*}} : tensor<16x16xf32>
tile.kernel "two_types_and_full_precision" divisors [1, 1, 1, 1] {
^bb0(%out: !ptrs, %x: !brains, %h: !halves, %sum: !floats):
  %a = tile.fp_cast %x : !brains -> !floats
  %b = tile.fp_cast %h : !halves -> !floats
  %y = tile.dot tf32 %a, %b, %sum : !floats, !floats -> !floats
  %z = tile.dot ieee %a, %a, %y : !floats, !floats -> !floats
  tile.store %out, %z : !ptrs, !floats
}
