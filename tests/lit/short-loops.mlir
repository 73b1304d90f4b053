// RUN: nereid-opt %s --unroll-short-loops | FileCheck %s

!ptrs = tensor<64x!tile.ptr<i32>>
!ints = tensor<64xi32>

// CHECK-LABEL: "three_iterations_are_written_out"
// CHECK-NOT: scf.for
// CHECK-COUNT-3: tile.load
// CHECK-NOT: tile.load
tile.kernel "three_iterations_are_written_out" divisors [1, 1] {
^bb0(%at: !ptrs, %start: !ints):
  %first = arith.constant 0 : i32
  %step = arith.constant 64 : i32
  %end = arith.constant 129 : i32
  %total = scf.for %i = %first to %end step %step iter_args(%sum = %start) -> !ints : i32 {
    %offsets = tile.splat %i : i32 -> !ints
    %from = tile.addptr %at, %offsets : !ptrs, !ints
    %x = tile.load %from : !ptrs -> !ints
    %next = arith.addi %sum, %x : !ints
    scf.yield %next : !ints
  }
  tile.store %at, %total : !ptrs, !ints
}

// CHECK-LABEL: "long_loops_and_loops_that_store_stay"
// CHECK-COUNT-2: scf.for
tile.kernel "long_loops_and_loops_that_store_stay" divisors [1, 1] {
^bb0(%at: !ptrs, %start: !ints):
  %first = arith.constant 0 : i32
  %step = arith.constant 1 : i32
  %few = arith.constant 3 : i32
  %many = arith.constant 33 : i32
  %total = scf.for %i = %first to %many step %step iter_args(%sum = %start) -> !ints : i32 {
    %from = tile.addptr %at, %sum : !ptrs, !ints
    %x = tile.load %from : !ptrs -> !ints
    scf.yield %x : !ints
  }
  scf.for %i = %first to %few step %step : i32 {
    %x = tile.load %at : !ptrs -> !ints
    %y = arith.addi %x, %total : !ints
    tile.store %at, %y : !ptrs, !ints
  }
}
