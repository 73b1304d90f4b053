// RUN: nereid-opt --split-input-file --verify-diagnostics %s

// expected-error @below {{expected 1 divisors, got 0}}
tile.kernel "divisors" divisors [] {
^bb0(%n: i32):
}

// -----

tile.kernel "dot" divisors [1, 1] {
^bb0(%a: tensor<16x8xf16>, %c: tensor<16x8xf32>):
  // expected-error @below {{expected equal contraction sizes, got 8 and 16}}
  %d = tile.dot ieee %a, %a, %c : tensor<16x8xf16>, tensor<16x8xf16> -> tensor<16x8xf32>
}

// -----

tile.kernel "scale_of_other_rows" divisors [1, 1, 1, 1] {
^bb0(%a: tensor<32x16xi8>, %b: tensor<16x32xi8>, %s: tensor<16x1xi8>, %c: tensor<32x32xf32>):
  // expected-error @below {{expected a scale of shape}}
  %d = tile.dot ieee %a, %b, %c scales(%s, %s : tensor<16x1xi8>, tensor<16x1xi8>)
      : tensor<32x16xi8>, tensor<16x32xi8> -> tensor<32x32xf32>
}

// -----

tile.kernel "broadcast" divisors [] {
  %i = tile.iota : tensor<2xi32>
  // expected-error @below {{cannot stretch [2] to [4]}}
  %b = tile.broadcast %i : tensor<2xi32> -> tensor<4xi32>
}

// -----

tile.kernel "store" divisors [1, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32):
  // expected-error @below {{expected elements of type 'f32', got 'i32'}}
  tile.store %p, %n : !tile.ptr<f32>, i32
}

// -----

tile.kernel "no_depth" divisors [1] {
^bb0(%m: tensor<8x8xf32>):
  // expected-error @below {{expected a depth and columns from 1 to the operands' sides}}
  %d = tile.dot ieee %m, %m, %m {depth = 0 : i32} : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
}

// -----

tile.kernel "depth_beyond_the_side" divisors [1] {
^bb0(%m: tensor<8x8xf32>):
  // expected-error @below {{expected a depth and columns from 1 to the operands' sides}}
  %d = tile.dot ieee %m, %m, %m {depth = 9 : i32} : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
}

// -----

tile.kernel "columns_beyond_the_side" divisors [1] {
^bb0(%m: tensor<8x8xf32>):
  // expected-error @below {{expected a depth and columns from 1 to the operands' sides}}
  %d = tile.dot ieee %m, %m, %m {columns = 9 : i32} : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
}

// -----

tile.kernel "view_counts" divisors [1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32):
  // expected-error @below {{expected 1 strides and counts, got 1 and 2}}
  %v = tile.view %p strides [%s] counts [%n, %n] : !tile.ptr<f32> -> tensor<4x!tile.ptr<f32>>
}

// -----

tile.kernel "view_starts" divisors [1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32):
  // expected-error @below {{expected 1 starts or none, got 2}}
  %v = tile.view %p strides [%s] counts [%n] starts [%n, %n] : !tile.ptr<f32> -> tensor<4x!tile.ptr<f32>>
}

// -----

tile.kernel "view_without_offsets" divisors [1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32):
  // expected-error @below {{expected offsets and an indexed dimension together}}
  %v = tile.view %p strides [%s] counts [%n] {indexed = 0 : i32} : !tile.ptr<f32> -> tensor<4x!tile.ptr<f32>>
}

// -----

tile.kernel "view_axis" divisors [1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %o: tensor<4xi64>):
  // expected-error @below {{expected an axis of 'tensor<4x!tile.ptr<f32>>', got 1}}
  %v = tile.view %p strides [%s] counts [%n] indexed 1 by %o : tensor<4xi64> : !tile.ptr<f32> -> tensor<4x!tile.ptr<f32>>
}

// -----

tile.kernel "view_offsets" divisors [1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %o: tensor<8xi64>):
  // expected-error @below {{expected offsets of shape [4], got 'tensor<8xi64>'}}
  %v = tile.view %p strides [%s] counts [%n] indexed 0 by %o : tensor<8xi64> : !tile.ptr<f32> -> tensor<4x!tile.ptr<f32>>
}

// -----

tile.kernel "mark_on_another_op" divisors [1] {
^bb0(%x: f32):
  // expected-error @below {{cannot take tile.rounded = unit}}
  %y = arith.addf %x, %x {tile.rounded} : f32
}

// -----

tile.kernel "mark_of_another_kind" divisors [1] {
^bb0(%n: i32):
  // expected-error @below {{cannot take tile.stages = unit}}
  scf.for %i = %n to %n step %n : i32 {
  } {tile.stages}
}

// -----

tile.kernel "unknown_mark" divisors [] {
  // expected-error @below {{cannot take tile.fast = unit}}
  tile.barrier {tile.fast}
}

// -----

tile.kernel "releasing_load" divisors [1, 1] {
^bb0(%p: !tile.ptr<i32>, %n: i32):
  // expected-error @below {{expected an ordering that a load can have, got release}}
  %read = tile.atomic load release device %p, %n : !tile.ptr<i32>, i32
}
