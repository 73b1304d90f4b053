// RUN: nereid-opt %s --normalize-loops --simplify | FileCheck %s
// RUN: nereid-opt %s --carry-quotients --simplify | FileCheck %s --check-prefix=CARRY
// RUN: nereid-opt %s --carry-quotients --simplify --plain | FileCheck %s --check-prefix=PLAIN

!ptr = !tile.ptr<i32>

// CHECK-LABEL: "a_counting_while_is_a_for"
// CHECK: scf.for %[[I:.*]] = %arg1 to %arg2 step %c4_i32 : i32
// CHECK-NEXT: tile.store %arg0, %[[I]]
// CHECK-NEXT: } {tile.ordered}
tile.kernel "a_counting_while_is_a_for" divisors [1, 1, 1] {
^bb0(%out: !ptr, %first: i32, %n: i32):
  %step = arith.constant 4 : i32
  scf.while (%i = %first) : (i32) -> i32 {
    %more = arith.cmpi slt, %i, %n : i32
    scf.condition(%more) %i : i32
  } do {
  ^bb0(%i: i32):
    tile.store %out, %i : !ptr, i32
    %next = arith.addi %i, %step : i32
    scf.yield %next : i32
  }
}

// CHECK-LABEL: "a_step_that_may_not_be_positive_stays_a_while"
// CHECK: scf.while
tile.kernel "a_step_that_may_not_be_positive_stays_a_while" divisors [1, 1, 1, 1] {
^bb0(%out: !ptr, %first: i32, %n: i32, %step: i32):
  scf.while (%i = %first) : (i32) -> i32 {
    %more = arith.cmpi slt, %i, %n : i32
    scf.condition(%more) %i : i32
  } do {
  ^bb0(%i: i32):
    tile.store %out, %i : !ptr, i32
    %next = arith.addi %i, %step : i32
    scf.yield %next : i32
  }
}

// CHECK-LABEL: "a_bound_that_moves_stays_a_while"
// CHECK: scf.while
tile.kernel "a_bound_that_moves_stays_a_while" divisors [1, 1, 1] {
^bb0(%in: !ptr, %first: i32, %bound: i32):
  %step = arith.constant 4 : i32
  %last:2 = scf.while (%i = %first, %n = %bound) : (i32, i32) -> (i32, i32) {
    %more = arith.cmpi slt, %i, %n : i32
    scf.condition(%more) %i, %n : i32, i32
  } do {
  ^bb0(%i: i32, %n: i32):
    %next = arith.addi %i, %step : i32
    %moved = tile.load %in : !ptr -> i32
    scf.yield %next, %moved : i32, i32
  }
  tile.store %in, %last#0 : !ptr, i32
}

// CHECK-LABEL: "a_second_counter_is_the_first"
// CHECK: scf.for %[[I:.*]] = %arg1 to %arg2 step %arg3 : i32
// CHECK-NEXT: tile.store %arg0, %[[I]]
tile.kernel "a_second_counter_is_the_first" divisors [1, 1, 1, 1] {
^bb0(%out: !ptr, %first: i32, %n: i32, %step: i32):
  %behind = arith.subi %first, %step : i32
  scf.for %i = %first to %n step %step iter_args(%j = %behind) -> i32 : i32 {
    %next = arith.addi %j, %step : i32
    tile.store %out, %next : !ptr, i32
    scf.yield %next : i32
  }
}

// CHECK-LABEL: "a_counter_with_its_own_step_is_carried"
// CHECK: scf.for {{.*}} iter_args
tile.kernel "a_counter_with_its_own_step_is_carried" divisors [1, 1, 1, 1] {
^bb0(%out: !ptr, %first: i32, %n: i32, %step: i32):
  scf.for %i = %first to %n step %step iter_args(%j = %first) -> i32 : i32 {
    %next = arith.addi %j, %n : i32
    tile.store %out, %next : !ptr, i32
    scf.yield %next : i32
  }
}

// CARRY-LABEL: "a_quotient_is_carried"
// CARRY-SAME: guards = [{{[0-9]+}} "
// CARRY: scf.for {{.*}} iter_args(%[[QUOTIENT:[a-z0-9]*]] = {{.*}} -> (i32, i32)
// CARRY-NEXT: tile.store %arg0, %[[QUOTIENT]]
// CARRY-NOT: arith.div
// With no guard, the divisor may be negative.
// PLAIN-LABEL: "a_quotient_is_carried"
// PLAIN-NOT: iter_args
// PLAIN: arith.divsi
// PLAIN-LABEL: "other_quotients_are_not"
tile.kernel "a_quotient_is_carried" divisors [1, 1, 1] {
^bb0(%out: !ptr, %n: i32, %group: i32):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  scf.for %i = %c0 to %n step %c1 : i32 {
    %k = arith.muli %i, %c64 : i32
    %quotient = arith.divsi %k, %group : i32
    tile.store %out, %quotient : !ptr, i32
  }
}

// CARRY-LABEL: "other_quotients_are_not"
// CARRY-NOT: iter_args
// CARRY-COUNT-3: arith.divsi
tile.kernel "other_quotients_are_not" divisors [1, 1, 1] {
^bb0(%out: !ptr, %n: i32, %group: i32):
  %c1 = arith.constant 1 : i32
  %c48 = arith.constant 48 : i32
  scf.for %i = %c1 to %n step %c1 : i32 {
    %byConstant = arith.divsi %i, %c48 : i32
    tile.store %out, %byConstant : !ptr, i32
    %byCounter = arith.divsi %n, %i : i32
    tile.store %out, %byCounter : !ptr, i32
    %square = arith.muli %i, %i : i32
    %uneven = arith.divsi %square, %group : i32
    tile.store %out, %uneven : !ptr, i32
  }
}
