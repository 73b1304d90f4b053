// RUN: nereid-opt %s --simplify | FileCheck %s
// RUN: nereid-opt %s --simplify --no-reassociate | FileCheck %s --check-prefix=EXACT

!floats = tensor<16x16xf32>
!out = tensor<16x16x!tile.ptr<f32>>
!ints = tensor<64xi32>
!ptrs = tensor<64x!tile.ptr<i32>>
!bools = tensor<64xi1>

// CHECK-LABEL: "a_factor_of_one_goes"
// CHECK-NEXT: ^bb0
// CHECK-NEXT: tile.store %arg0, %arg1
tile.kernel "a_factor_of_one_goes" divisors [1, 1] {
^bb0(%out: !out, %x: !floats):
  %one = arith.constant 1.0 : f32
  %ones = tile.splat %one : f32 -> !floats
  %left = arith.mulf %ones, %x : !floats
  %right = arith.mulf %left, %ones : !floats
  %quotient = arith.divf %right, %ones : !floats
  tile.store %out, %quotient : !out, !floats
}

// CHECK-LABEL: "a_reciprocal_stays"
// CHECK: arith.divf
tile.kernel "a_reciprocal_stays" divisors [1, 1] {
^bb0(%out: !out, %x: !floats):
  %one = arith.constant 1.0 : f32
  %ones = tile.splat %one : f32 -> !floats
  %quotient = arith.divf %ones, %x : !floats
  tile.store %out, %quotient : !out, !floats
}

// CHECK-LABEL: "zero_plus_a_scaled_product"
// CHECK: %[[SCALED:.*]] = arith.mulf
// CHECK-NEXT: tile.store %arg0, %[[SCALED]]
// EXACT-LABEL: "zero_plus_a_scaled_product"
// EXACT: arith.addf
// EXACT-LABEL: "zero_plus_anything_else_may_change_a_sign"
tile.kernel "zero_plus_a_scaled_product" divisors [1, 1] {
^bb0(%out: !out, %x: !floats):
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %product = tile.dot ieee %x, %x, %zeros : !floats, !floats -> !floats
  %scaled = arith.mulf %x, %product : !floats
  %sum = arith.addf %zeros, %scaled : !floats
  tile.store %out, %sum : !out, !floats
}

// CHECK-LABEL: "zero_plus_anything_else_may_change_a_sign"
// CHECK: arith.addf
tile.kernel "zero_plus_anything_else_may_change_a_sign" divisors [1, 1, 1] {
^bb0(%out: !out, %x: !floats, %y: !floats):
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %scaled = arith.mulf %x, %y : !floats
  %sum = arith.addf %zeros, %scaled : !floats
  tile.store %out, %sum : !out, !floats
}

// CHECK-LABEL: "a_mask_spelt_as_numbers"
// CHECK: tile.store %arg0, %arg1 if %arg2
// With the numbers the other way round it is another mask.
// CHECK: %[[OPPOSITE:.*]] = arith.cmpi ne
// CHECK: tile.store %arg0, %arg1 if %[[OPPOSITE]]
tile.kernel "a_mask_spelt_as_numbers" divisors [1, 1, 1] {
^bb0(%out: !ptrs, %x: !ints, %mask: !bools):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = tile.splat %c0 : i32 -> !ints
  %ones = tile.splat %c1 : i32 -> !ints
  %numbers = arith.select %mask, %ones, %zeros : !bools, !ints
  %same = arith.cmpi ne, %numbers, %zeros : !ints
  tile.store %out, %x if %same : !ptrs, !ints, !bools
  %swapped = arith.select %mask, %zeros, %ones : !bools, !ints
  %opposite = arith.cmpi ne, %swapped, %zeros : !ints
  tile.store %out, %x if %opposite : !ptrs, !ints, !bools
}

// CHECK-LABEL: "a_bound_that_covers_the_tile"
// CHECK: tile.store %arg0, %arg1 :
// One further on, it hides the last element.
// CHECK: tile.store %arg0, %arg1 if
tile.kernel "a_bound_that_covers_the_tile" divisors [1, 1] {
^bb0(%out: !ptrs, %x: !ints):
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  %ones = tile.splat %c1 : i32 -> !ints
  %bound = tile.splat %c64 : i32 -> !ints
  %i = tile.iota : !ints
  %all = arith.cmpi slt, %i, %bound : !ints
  tile.store %out, %x if %all : !ptrs, !ints, !bools
  %j = arith.addi %i, %ones : !ints
  %most = arith.cmpi slt, %j, %bound : !ints
  tile.store %out, %x if %most : !ptrs, !ints, !bools
}

// CHECK-LABEL: "a_tile_joined_with_itself_is_repeated"
// CHECK: tile.broadcast %{{.*}} : tensor<64x1xi32> -> tensor<64x2xi32>
// CHECK-NEXT: tile.store
// CHECK-NEXT: tile.join %arg1, %arg2
tile.kernel "a_tile_joined_with_itself_is_repeated" divisors [1, 1, 1] {
^bb0(%out: tensor<64x2x!tile.ptr<i32>>, %x: !ints, %y: !ints):
  %twice = tile.join %x, %x : !ints -> tensor<64x2xi32>
  tile.store %out, %twice : tensor<64x2x!tile.ptr<i32>>, tensor<64x2xi32>
  %both = tile.join %x, %y : !ints -> tensor<64x2xi32>
  tile.store %out, %both : tensor<64x2x!tile.ptr<i32>>, tensor<64x2xi32>
}

// CHECK-LABEL: "an_early_return_is_one_branch"
// CHECK: scf.if
// CHECK-NEXT: tile.print "early"
// CHECK-NEXT: } else {
// CHECK-NEXT: tile.print "late"
tile.kernel "an_early_return_is_one_branch" divisors [1] {
^bb0(%done: i1):
  %true = arith.constant true
  scf.if %done { tile.print "early" }
  %goesOn = arith.xori %done, %true : i1
  scf.if %goesOn { tile.print "late" }
}

// CHECK-LABEL: "branches_on_two_conditions_stay_apart"
// CHECK-COUNT-2: scf.if
tile.kernel "branches_on_two_conditions_stay_apart" divisors [1, 1] {
^bb0(%done: i1, %other: i1):
  %true = arith.constant true
  scf.if %done { tile.print "early" }
  %goesOn = arith.xori %other, %true : i1
  scf.if %goesOn { tile.print "late" }
}
