// RUN: nereid-opt %s --simplify --place-on-waves --launch-pdl | FileCheck %s
// RUN: nereid-opt %s --simplify --place-on-waves | FileCheck %s --check-prefix=SERIAL
// RUN: nereid-opt %s --simplify --place-on-waves --launch-pdl --target=sm_80 | FileCheck %s --check-prefix=SERIAL

!ptrs = tensor<64x64x!tile.ptr<f16>>
!halves = tensor<64x64xf16>
!floats = tensor<64x64xf32>

// CHECK-LABEL: "a_producer_repeats_a_while"
// CHECK: scf.while ({{.*}}) : (i32, tensor<64x64xf32
// CHECK: wave.get %[[CHANNEL:[0-9]+]]
// CHECK: wave.release %[[CHANNEL]]
// CHECK: }, {
// CHECK: scf.while ({{.*}}) : (i32) -> i32
// CHECK: wave.acquire %[[CHANNEL]]
// CHECK: wave.copy map
tile.kernel "a_producer_repeats_a_while" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %end, %sum = scf.while (%k = %c0, %acc = %zeros) : (i32, !floats) -> (i32, !floats) {
    %more = arith.cmpi ne, %k, %n : i32
    scf.condition(%more) %k, %acc : i32, !floats
  } do {
  ^bb0(%k: i32, %acc: !floats):
    %aligned = tile.hint multipleof %k [64] : i32
    %base = tile.addptr %p, %aligned : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    %after = arith.addi %k, %c64 : i32
    scf.yield %after, %next : i32, !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// CHECK-LABEL: "a_while_that_its_products_steer_has_no_producer"
// CHECK-NOT: wave.roles
// CHECK: tile.store
tile.kernel "a_while_that_its_products_steer_has_no_producer" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %end, %sum = scf.while (%k = %c0, %acc = %zeros) : (i32, !floats) -> (i32, !floats) {
    %more = arith.cmpi ne, %k, %n : i32
    scf.condition(%more) %k, %acc : i32, !floats
  } do {
  ^bb0(%k: i32, %acc: !floats):
    %aligned = tile.hint multipleof %k [64] : i32
    %base = tile.addptr %p, %aligned : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    %flat = tile.reshape %next : !floats -> tensor<4096xf32>
    %peak = tile.reduce %flat along 0 : (tensor<4096xf32>) -> f32 {
    ^bb0(%l: f32, %r: f32):
      %m = arith.maxnumf %l, %r : f32
      tile.yield %m : f32
    }
    %block = arith.fptosi %peak : f32 to i32
    %after = arith.muli %block, %c64 : i32
    scf.yield %after, %next : i32, !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// CHECK-LABEL: "a_producer_repeats_a_branch"
// CHECK: %[[WANTED:.*]] = arith.cmpi ne, %{{.*}}, %arg3
// CHECK-NEXT: scf.if %[[WANTED]]
// CHECK: wave.get %[[CHANNEL:[0-9]+]]
// CHECK: wave.release %[[CHANNEL]]
// CHECK: } else {
// CHECK: }, {
// CHECK: %[[WANTED:.*]] = arith.cmpi ne, %{{.*}}, %arg3
// CHECK-NEXT: scf.if %[[WANTED]]
// CHECK: wave.acquire %[[CHANNEL]]
// CHECK: wave.copy map
tile.kernel "a_producer_repeats_a_branch" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %skipped: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %wanted = arith.cmpi ne, %k, %skipped : i32
    %next = scf.if %wanted -> !floats {
      %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
      %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
      %x = tile.load %from : !ptrs -> !halves
      %more = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
      scf.yield %more : !floats
    } else {
      scf.yield %acc : !floats
    }
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// CHECK-LABEL: "a_branch_on_what_is_stored_has_no_producer"
// CHECK-NOT: wave.roles
// CHECK: tile.store
tile.kernel "a_branch_on_what_is_stored_has_no_producer" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %flag = tile.load %q : !tile.ptr<f16> -> f16
    %wanted = arith.cmpf ord, %flag, %flag : f16
    %next = scf.if %wanted -> !floats {
      %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
      %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
      %x = tile.load %from : !ptrs -> !halves
      %more = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
      scf.yield %more : !floats
    } else {
      scf.yield %acc : !floats
    }
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// CHECK-LABEL: "both_roles_await_the_launch_before"
// CHECK: wave.roles
// CHECK: tile.await_launch
// CHECK: wave.store_bulk
// CHECK: }, {
// CHECK: tile.await_launch
// CHECK: wave.copy map
// A launch that overlaps nothing has nothing to wait for.
// SERIAL-LABEL: "both_roles_await_the_launch_before"
// SERIAL-NOT: tile.await_launch
tile.kernel "both_roles_await_the_launch_before" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  tile.await_launch
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}
