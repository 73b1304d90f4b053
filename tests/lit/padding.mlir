// RUN: nereid-opt %s --trim-padding | FileCheck %s

!ptrs = tensor<64x64x!tile.ptr<f32>>
!floats = tensor<64x64xf32>

// CHECK-LABEL: "the_depth_ends_where_both_operands_are_zero"
// CHECK: tile.dot {{.*}} {depth = 48 : i32}
tile.kernel "the_depth_ends_where_both_operands_are_zero" divisors [1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %c: !floats):
  %c40 = arith.constant 40 : i32
  %c48 = arith.constant 48 : i32
  %left = tile.view %p strides [%s, %s] counts [%n, %c40] : !tile.ptr<f32> -> !ptrs
  %right = tile.view %p strides [%s, %s] counts [%c48, %n] : !tile.ptr<f32> -> !ptrs
  %to = tile.view %p strides [%s, %s] counts [%n, %n] : !tile.ptr<f32> -> !ptrs
  %a = tile.load %left : !ptrs -> !floats
  %b = tile.load %right : !ptrs -> !floats
  %d = tile.dot ieee %a, %b, %c : !floats, !floats -> !floats
  tile.store %to, %d : !ptrs, !floats
}

// CHECK-LABEL: "zeros_in_one_operand_may_meet_infinities"
// CHECK: tile.dot ieee %{{.*}}, %arg3 :
tile.kernel "zeros_in_one_operand_may_meet_infinities" divisors [1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %c: !floats):
  %c40 = arith.constant 40 : i32
  %left = tile.view %p strides [%s, %s] counts [%n, %c40] : !tile.ptr<f32> -> !ptrs
  %right = tile.view %p strides [%s, %s] counts [%n, %n] : !tile.ptr<f32> -> !ptrs
  %to = tile.view %p strides [%s, %s] counts [%n, %n] : !tile.ptr<f32> -> !ptrs
  %a = tile.load %left : !ptrs -> !floats
  %b = tile.load %right : !ptrs -> !floats
  %d = tile.dot ieee %a, %b, %c : !floats, !floats -> !floats
  tile.store %to, %d : !ptrs, !floats
}

// CHECK-LABEL: "a_fill_is_no_padding"
// CHECK: tile.dot ieee %{{.*}}, %arg3 :
tile.kernel "a_fill_is_no_padding" divisors [1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %c: !floats):
  %c40 = arith.constant 40 : i32
  %left = tile.view %p strides [%s, %s] counts [%n, %c40] : !tile.ptr<f32> -> !ptrs
  %right = tile.view %p strides [%s, %s] counts [%c40, %n] : !tile.ptr<f32> -> !ptrs
  %to = tile.view %p strides [%s, %s] counts [%n, %n] : !tile.ptr<f32> -> !ptrs
  %a = tile.load %left else %c : !ptrs else !floats -> !floats
  %b = tile.load %right : !ptrs -> !floats
  %d = tile.dot ieee %a, %b, %c : !floats, !floats -> !floats
  tile.store %to, %d : !ptrs, !floats
}

// CHECK-LABEL: "columns_that_are_never_stored"
// CHECK: tile.dot {{.*}} {columns = 40 : i32}
tile.kernel "columns_that_are_never_stored" divisors [1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %c: !floats):
  %c40 = arith.constant 40 : i32
  %left = tile.view %p strides [%s, %s] counts [%n, %n] : !tile.ptr<f32> -> !ptrs
  %right = tile.view %p strides [%s, %s] counts [%n, %n] : !tile.ptr<f32> -> !ptrs
  %to = tile.view %p strides [%s, %s] counts [%n, %c40] : !tile.ptr<f32> -> !ptrs
  %a = tile.load %left : !ptrs -> !floats
  %b = tile.load %right : !ptrs -> !floats
  %d = tile.dot ieee %a, %b, %c : !floats, !floats -> !floats
  tile.store %to, %d : !ptrs, !floats
}

// CHECK-LABEL: "columns_that_are_stored_as_rows"
// CHECK: tile.dot ieee %{{.*}}, %arg3 :
tile.kernel "columns_that_are_stored_as_rows" divisors [1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %c: !floats):
  %c40 = arith.constant 40 : i32
  %left = tile.view %p strides [%s, %s] counts [%n, %n] : !tile.ptr<f32> -> !ptrs
  %right = tile.view %p strides [%s, %s] counts [%n, %n] : !tile.ptr<f32> -> !ptrs
  %to = tile.view %p strides [%s, %s] counts [%n, %c40] : !tile.ptr<f32> -> !ptrs
  %a = tile.load %left : !ptrs -> !floats
  %b = tile.load %right : !ptrs -> !floats
  %d = tile.dot ieee %a, %b, %c : !floats, !floats -> !floats
  tile.store %to, %d : !ptrs, !floats
  %t = tile.permute %d [1, 0] : !floats -> !floats
  tile.store %to, %t : !ptrs, !floats
}
