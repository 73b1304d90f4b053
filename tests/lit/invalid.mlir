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

// expected-error @below {{expected distinct powers of two or 0, got 1}}
#twice = #wave.layout<lanes = [1, 1], waves = []>

// -----

// expected-error @below {{each with its own leading bit}}
!overlapping = !wave.shared<tensor<4xf32>, [2, 3]>

// -----

tile.kernel "convert" divisors [] {
  %i = tile.iota : tensor<4xi32>
  // expected-error @below {{expected layout entries below 4, got 4}}
  %x = wave.convert %i : tensor<4xi32> -> tensor<4xi32, #wave.layout<lanes = [4], waves = []>>
}
