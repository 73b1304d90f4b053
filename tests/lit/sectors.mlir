// RUN: nereid-opt %s --assign-layouts | FileCheck %s

!halves = tensor<1024xf16>
!floats = tensor<1024xf32>

// Eight neighbours would be two stores, each to half of every sector.
// CHECK-LABEL: "widened"
// CHECK: tile.load {{.*}}<lanes = [4, 8, 16, 32, 64]
// CHECK-NOT: wave.convert
// CHECK: tile.store
tile.kernel "widened" divisors [16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f32>):
  %one = arith.constant 1 : i64
  %side = arith.constant 1024 : i32
  %from = tile.view %p strides [%one] counts [%side] : !tile.ptr<f16> -> tensor<1024x!tile.ptr<f16>>
  %x = tile.load %from : tensor<1024x!tile.ptr<f16>> -> !halves
  %y = tile.fp_cast %x : !halves -> !floats
  %to = tile.view %q strides [%one] counts [%side] : !tile.ptr<f32> -> tensor<1024x!tile.ptr<f32>>
  tile.store %to, %y : tensor<1024x!tile.ptr<f32>>, !floats
}

// The cache merges loads.
// CHECK-LABEL: "narrowed"
// CHECK: tile.load {{.*}}<lanes = [8, 16, 32, 64, 128]
tile.kernel "narrowed" divisors [16, 16] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f16>):
  %one = arith.constant 1 : i64
  %side = arith.constant 1024 : i32
  %from = tile.view %p strides [%one] counts [%side] : !tile.ptr<f32> -> tensor<1024x!tile.ptr<f32>>
  %x = tile.load %from : tensor<1024x!tile.ptr<f32>> -> !floats
  %y = tile.fp_cast %x : !floats -> !halves
  %to = tile.view %q strides [%one] counts [%side] : !tile.ptr<f16> -> tensor<1024x!tile.ptr<f16>>
  tile.store %to, %y : tensor<1024x!tile.ptr<f16>>, !halves
}
