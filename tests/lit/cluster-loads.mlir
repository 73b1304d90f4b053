// RUN: nereid-opt %s --assign-layouts --cluster-loads | FileCheck %s

!ptrs = tensor<128x!tile.ptr<f32>>
!floats = tensor<128xf32>

// CHECK-LABEL: "past_a_division"
// CHECK: tile.load
// CHECK: tile.load
// CHECK: arith.divf
tile.kernel "past_a_division" divisors [16, 16, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32):
  %one = arith.constant 1 : i64
  %first = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %first : !ptrs -> !floats
  %ratio = arith.divf %x, %x : !floats
  %second = tile.view %q strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %y = tile.load %second : !ptrs -> !floats
  %sum = arith.addf %ratio, %y : !floats
  tile.store %first, %sum : !ptrs, !floats
}

// CHECK-LABEL: "not_past_a_store"
// CHECK: tile.store
// CHECK: tile.load
tile.kernel "not_past_a_store" divisors [16, 16, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32):
  %one = arith.constant 1 : i64
  %first = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %first : !ptrs -> !floats
  %ratio = arith.divf %x, %x : !floats
  tile.store %first, %ratio : !ptrs, !floats
  %second = tile.view %q strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %y = tile.load %second : !ptrs -> !floats
  tile.store %first, %y : !ptrs, !floats
}

// CHECK-LABEL: "out_of_a_branch"
// CHECK: %[[COUNT:.*]] = arith.select %arg3, %arg2
// CHECK: tile.view %arg1 {{.*}} counts[%[[COUNT]]]
// CHECK: tile.load
// CHECK: scf.if
tile.kernel "out_of_a_branch" divisors [16, 16, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32, %wanted: i1):
  %one = arith.constant 1 : i64
  %first = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %first : !ptrs -> !floats
  %sum = scf.if %wanted -> !floats {
    %second = tile.view %q strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
    %y = tile.load %second : !ptrs -> !floats
    %both = arith.addf %x, %y : !floats
    scf.yield %both : !floats
  } else {
    scf.yield %x : !floats
  }
  tile.store %first, %sum : !ptrs, !floats
}

// CHECK-LABEL: "not_with_a_guarded_divisor"
// CHECK: scf.if
// CHECK: arith.divsi
// CHECK: tile.load
tile.kernel "not_with_a_guarded_divisor" divisors [16, 16, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>, %n: i32, %wanted: i1, %parts: i32):
  %one = arith.constant 1 : i64
  %first = tile.view %p strides [%one] counts [%n] : !tile.ptr<f32> -> !ptrs
  %x = tile.load %first : !ptrs -> !floats
  %sum = scf.if %wanted -> !floats {
    %count = arith.divsi %n, %parts : i32
    %second = tile.view %q strides [%one] counts [%count] : !tile.ptr<f32> -> !ptrs
    %y = tile.load %second : !ptrs -> !floats
    scf.yield %y : !floats
  } else {
    scf.yield %x : !floats
  }
  tile.store %first, %sum : !ptrs, !floats
}
