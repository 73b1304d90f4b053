// RUN: nereid-opt %s --assign-layouts --target=sm_80 | FileCheck %s --check-prefixes=ALL,WAVE32
// RUN: nereid-opt %s --assign-layouts --target=gfx942 | FileCheck %s --check-prefixes=ALL,WAVE64
// RUN: nereid-opt %s --assign-layouts --target=gfx1201 | FileCheck %s --check-prefixes=ALL,WAVE32
// RUN: nereid-opt %s --place-on-waves --target=gfx942 | FileCheck %s --check-prefix=ORDER

!ptrs = tensor<2048x!tile.ptr<f16>>
!line = tensor<2048xf16>
!square = tensor<64x64x!tile.ptr<f16>>
!halves = tensor<64x64xf16>
!floats = tensor<64x64xf32>

// ALL-LABEL: "each_lane_takes_sixteen_bytes"
// WAVE32: wave.vector = 3 {{.*}} #wave.layout<lanes = [8, 16, 32, 64, 128], waves = [256, 512]>
// WAVE64: wave.vector = 3 {{.*}} #wave.layout<lanes = [8, 16, 32, 64, 128, 256], waves = [512, 1024]>
// A pointer of unknown alignment is accessed an element at a time.
// ALL: tile.store {{.*}} wave.vector = 0
tile.kernel "each_lane_takes_sixteen_bytes" divisors [16, 1] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>):
  %one = arith.constant 1 : i64
  %all = arith.constant 2048 : i32
  %from = tile.view %p strides [%one] counts [%all] : !tile.ptr<f16> -> !ptrs
  %to = tile.view %q strides [%one] counts [%all] : !tile.ptr<f16> -> !ptrs
  %x = tile.load %from : !ptrs -> !line
  tile.store %to, %x : !ptrs, !line
}

// ALL-LABEL: "a_result_feeds_the_next_product_in_registers"
// ALL: %[[FIRST:.*]] = wave.mma
// ALL-NEXT: %[[NARROW:.*]] = tile.fp_cast %[[FIRST]]
// ALL-NOT: wave.write
// ALL: wave.mma by "{{.*}}" [{{.*}}] %[[NARROW]],
tile.kernel "a_result_feeds_the_next_product_in_registers" divisors [16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>):
  %one = arith.constant 1 : i64
  %row = arith.constant 64 : i64
  %all = arith.constant 64 : i32
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %from = tile.view %p strides [%row, %one] counts [%all, %all] : !tile.ptr<f16> -> !square
  %to = tile.view %q strides [%row, %one] counts [%all, %all] : !tile.ptr<f16> -> !square
  %x = tile.load %from : !square -> !halves
  %s = tile.dot ieee %x, %x, %zeros : !halves, !halves -> !floats
  %narrow = tile.fp_cast %s : !floats -> !halves
  %o = tile.dot ieee %narrow, %x, %zeros : !halves, !halves -> !floats
  %result = tile.fp_cast %o : !floats -> !halves
  tile.store %to, %result : !square, !halves
}

// ORDER-LABEL: "an_update_in_place_needs_no_barrier"
// ORDER-NOT: barrier
// ORDER: tile.store
tile.kernel "an_update_in_place_needs_no_barrier" divisors [16] {
^bb0(%p: !tile.ptr<f16>):
  %one = arith.constant 1 : i64
  %all = arith.constant 2048 : i32
  %at = tile.view %p strides [%one] counts [%all] : !tile.ptr<f16> -> !ptrs
  %x = tile.load %at : !ptrs -> !line
  %y = arith.addf %x, %x : !line
  tile.store %at, %y : !ptrs, !line
}

// ORDER-LABEL: "a_shift_in_place_needs_one"
// ORDER: tile.load
// ORDER: tile.barrier
// ORDER-NEXT: tile.store
tile.kernel "a_shift_in_place_needs_one" divisors [16] {
^bb0(%p: !tile.ptr<f16>):
  %one = arith.constant 1 : i64
  %eight = arith.constant 8 : i32
  %all = arith.constant 2048 : i32
  %q = tile.addptr %p, %eight : !tile.ptr<f16>, i32
  %from = tile.view %q strides [%one] counts [%all] : !tile.ptr<f16> -> !ptrs
  %to = tile.view %p strides [%one] counts [%all] : !tile.ptr<f16> -> !ptrs
  %x = tile.load %from : !ptrs -> !line
  tile.store %to, %x : !ptrs, !line
}
