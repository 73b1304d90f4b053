// RUN: nereid-opt %s --hoist-loads | FileCheck %s

// CHECK-LABEL: "a_chain_of_scalars"
// CHECK: %[[RUNS:.*]] = arith.cmpi slt, %{{.*}}, %arg2
// CHECK: tile.load %arg1 if %[[RUNS]]
// CHECK: tile.load %{{.*}} if
// CHECK: scf.for
// CHECK-NOT: tile.load
tile.kernel "a_chain_of_scalars" divisors [16, 16, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<i32>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant 0.0 : f32
  %sum = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zero) -> f32 : i32 {
    %index = tile.load %q : !tile.ptr<i32> -> i32
    %at = tile.addptr %p, %index : !tile.ptr<f32>, i32
    %x = tile.load %at : !tile.ptr<f32> -> f32
    %next = arith.addf %acc, %x : f32
    scf.yield %next : f32
  }
  tile.store %p, %sum : !tile.ptr<f32>, f32
}

// CHECK-LABEL: "not_past_a_store"
// CHECK: scf.for
// CHECK: tile.load
tile.kernel "not_past_a_store" divisors [16, 16, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %k = %c0 to %n step %c1 : i32 {
    %x = tile.load %p : !tile.ptr<f32> -> f32
    %at = tile.addptr %q, %k : !tile.ptr<f32>, i32
    tile.store %at, %x : !tile.ptr<f32>, f32
  }
}

// CHECK-LABEL: "past_a_store_through_an_exclusive_argument"
// CHECK: tile.load
// CHECK: scf.for
tile.kernel "past_a_store_through_an_exclusive_argument" divisors [16, 16, 1] attributes {tile.exclusive = array<i32: 1>} {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %k = %c0 to %n step %c1 : i32 {
    %x = tile.load %p : !tile.ptr<f32> -> f32
    %at = tile.addptr %q, %k : !tile.ptr<f32>, i32
    tile.store %at, %x : !tile.ptr<f32>, f32
  }
}

// CHECK-LABEL: "not_past_a_store_through_the_same_exclusive_argument"
// CHECK: scf.for
// CHECK: tile.load
tile.kernel "not_past_a_store_through_the_same_exclusive_argument" divisors [16, 1] attributes {tile.exclusive = array<i32: 0>} {
^bb0(%p: !tile.ptr<f32>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %k = %c0 to %n step %c1 : i32 {
    %x = tile.load %p : !tile.ptr<f32> -> f32
    %at = tile.addptr %p, %k : !tile.ptr<f32>, i32
    %twice = arith.addf %x, %x : f32
    tile.store %at, %twice : !tile.ptr<f32>, f32
  }
}

// CHECK-LABEL: "not_out_of_a_branch"
// CHECK: scf.if
// CHECK: tile.load
tile.kernel "not_out_of_a_branch" divisors [16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32, %m: i32):
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant 0.0 : f32
  %sum = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zero) -> f32 : i32 {
    %is = arith.cmpi eq, %k, %m : i32
    %next = scf.if %is -> f32 {
      %x = tile.load %p : !tile.ptr<f32> -> f32
      scf.yield %x : f32
    } else {
      scf.yield %acc : f32
    }
    scf.yield %next : f32
  }
  tile.store %p, %sum : !tile.ptr<f32>, f32
}
