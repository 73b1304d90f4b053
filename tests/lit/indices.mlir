// RUN: nereid-opt %s --simplify | FileCheck %s --check-prefix=SIMPLE
// RUN: nereid-opt %s --carry-offsets --simplify | FileCheck %s --check-prefix=CARRY
// RUN: nereid-opt %s --narrow-indices --simplify --plain | FileCheck %s --check-prefix=NARROW

!ptrs = tensor<64x!tile.ptr<i32>>
!ints = tensor<64xi32>

// SIMPLE-LABEL: "arithmetic_on_splats_is_scalar"
// SIMPLE: %[[SQUARE:.*]] = arith.muli %{{.*}} : i32
// SIMPLE: tile.splat %[[SQUARE]]
tile.kernel "arithmetic_on_splats_is_scalar" divisors [1, 1] {
^bb0(%at: !ptrs, %n: i32):
  %ns = tile.splat %n : i32 -> !ints
  %square = arith.muli %ns, %ns : !ints
  tile.store %at, %square : !ptrs, !ints
}

// CARRY-LABEL: "a_uniform_step_is_carried_as_a_scalar"
// CARRY: scf.for {{.*}} -> (i64)
tile.kernel "a_uniform_step_is_carried_as_a_scalar" divisors [1, 1, 1] {
^bb0(%start: !ptrs, %n: i32, %m: i32):
  %step = tile.splat %n : i32 -> !ints
  %end = scf.for %i = %n to %m step %n iter_args(%at = %start) -> !ptrs : i32 {
    tile.store %at, %step : !ptrs, !ints
    %next = tile.addptr %at, %step : !ptrs, !ints
    scf.yield %next : !ptrs
  }
}

// CARRY-LABEL: "a_step_for_each_element_stays"
// CARRY: scf.for {{.*}} -> (tensor<64x!tile.ptr<i32>>)
tile.kernel "a_step_for_each_element_stays" divisors [1, 1, 1] {
^bb0(%start: !ptrs, %n: i32, %m: i32):
  %step = tile.iota : !ints
  %end = scf.for %i = %n to %m step %n iter_args(%at = %start) -> !ptrs : i32 {
    tile.store %at, %step : !ptrs, !ints
    %next = tile.addptr %at, %step : !ptrs, !ints
    scf.yield %next : !ptrs
  }
}

// NARROW-LABEL: "repeated_elements_are_loaded_once"
// NARROW: tile.load %{{.*}} -> tensor<8xi32>
tile.kernel "repeated_elements_are_loaded_once" divisors [16, 1] {
^bb0(%p: !tile.ptr<i32>, %out: !ptrs):
  %c8 = arith.constant 8 : i32
  %eights = tile.splat %c8 : i32 -> !ints
  %i = tile.iota : !ints
  %word = arith.divsi %i, %eights : !ints
  %ps = tile.splat %p : !tile.ptr<i32> -> !ptrs
  %at = tile.addptr %ps, %word : !ptrs, !ints
  %x = tile.load %at : !ptrs -> !ints
  tile.store %out, %x : !ptrs, !ints
}

// NARROW-LABEL: "a_dividend_that_may_be_negative_stays_signed"
// NARROW: arith.divsi
// NARROW: tile.load %{{.*}} -> tensor<64xi32>
tile.kernel "a_dividend_that_may_be_negative_stays_signed" divisors [16, 1, 16] {
^bb0(%p: !tile.ptr<i32>, %out: !ptrs, %n: i32):
  %c8 = arith.constant 8 : i32
  %eights = tile.splat %c8 : i32 -> !ints
  %ns = tile.splat %n : i32 -> !ints
  %i = tile.iota : !ints
  %k = arith.addi %ns, %i : !ints
  %word = arith.divsi %k, %eights : !ints
  %ps = tile.splat %p : !tile.ptr<i32> -> !ptrs
  %at = tile.addptr %ps, %word : !ptrs, !ints
  %x = tile.load %at : !ptrs -> !ints
  tile.store %out, %x : !ptrs, !ints
}
