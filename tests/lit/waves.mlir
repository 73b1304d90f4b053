// RUN: nereid-opt %s --assign-layouts --num-warps=32 | FileCheck %s --check-prefix=MANY
// RUN: nereid-opt %s --assign-layouts --num-warps=32 --pin-schedule | FileCheck %s --check-prefix=PINNED
// RUN: nereid-opt %s --assign-layouts --num-warps=2 | FileCheck %s --check-prefix=FEW
// RUN: nereid-opt %s --assign-layouts --num-warps=2 --target=sm_80 | FileCheck %s --check-prefix=SINGLE

!ptrs = tensor<64x64x!tile.ptr<f16>>
!halves = tensor<64x64xf16>
!floats = tensor<64x64xf32>

// MANY: "a_product" {{.*}}<waves = 16,
// PINNED: "a_product" {{.*}}<waves = 32,
// FEW: "a_product" {{.*}}<waves = 4,
// SINGLE: "a_product" {{.*}}<waves = 2,
tile.kernel "a_product" divisors [16] {
^bb0(%p: !tile.ptr<f16>):
  %side = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 64 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %view = tile.view %p strides [%row, %one] counts [%side, %side] : !tile.ptr<f16> -> !ptrs
  %x = tile.load %view : !ptrs -> !halves
  %square = tile.dot ieee %x, %x, %zeros : !halves, !halves -> !floats
  %y = tile.fp_cast %square : !floats -> !halves
  tile.store %view, %y : !ptrs, !halves
}

// FEW: "a_chain_of_products" {{.*}}<waves = 2,
tile.kernel "a_chain_of_products" divisors [16, 1] {
^bb0(%p: !tile.ptr<f16>, %n: i32):
  %first = arith.constant 0 : i32
  %side = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 64 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %view = tile.view %p strides [%row, %one] counts [%side, %side] : !tile.ptr<f16> -> !ptrs
  scf.for %i = %first to %n step %side : i32 {
    %x = tile.load %view : !ptrs -> !halves
    %square = tile.dot ieee %x, %x, %zeros : !halves, !halves -> !floats
    %y = tile.fp_cast %square : !floats -> !halves
    tile.store %view, %y : !ptrs, !halves
  }
}

// MANY: "a_large_fill" {{.*}}<waves = 32,
tile.kernel "a_large_fill" divisors [16, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32):
  %one = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> tensor<8192xf32>
  %view = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> tensor<8192x!tile.ptr<f32>>
  tile.store %view, %zeros : tensor<8192x!tile.ptr<f32>>, tensor<8192xf32>
}
