// RUN: nereid-opt %s --simplify --fold-softmax-scale --simplify | FileCheck %s --check-prefix=FOLD
// RUN: nereid-opt %s --simplify --fold-softmax-scale --simplify --no-reassociate | FileCheck %s --check-prefix=EXACT
// RUN: nereid-opt %s --skip-whole-masks | FileCheck %s --check-prefix=SKIP
// RUN: nereid-opt %s --assign-layouts --sink-sums | FileCheck %s --check-prefix=SINK
// RUN: nereid-opt %s --target=sm_86 --assign-layouts --sink-sums | FileCheck %s --check-prefix=SLOW
// RUN: nereid-opt %s --simplify --fold-softmax-scale --simplify --assign-layouts --branch-selects | FileCheck %s --check-prefix=RARE

!halves = tensor<64x64xf16>
!scores = tensor<64x64xf32>
!rows = tensor<64xf32>
!ints = tensor<64x64xi32>

// FOLD-LABEL: "the_scale_moves_behind_the_maximum"
// FOLD: %[[S:.*]] = scf.if
// FOLD: %[[MAX:.*]] = tile.reduce %[[S]]
// FOLD: arith.mulf %[[MAX]]
// FOLD: %[[OPERAND:.*]] = arith.select %{{.*}}, %{{.*}}, %[[S]] {tile.rare}
// FOLD: %[[PRODUCT:.*]] = arith.mulf %[[OPERAND]]
// FOLD: %[[EXPONENT:.*]] = arith.subf %[[PRODUCT]]
// FOLD: tile.math "exp2"(%[[EXPONENT]])
// RARE-LABEL: "the_scale_moves_behind_the_maximum"
// RARE: %[[ANY:.*]] = wave.vote
// RARE-NEXT: scf.if %[[ANY]]
// RARE: arith.mulf {{.*}}tile.rounded
// RARE: arith.subf
// RARE: } else {
// RARE-NEXT: scf.yield
// EXACT-LABEL: "the_scale_moves_behind_the_maximum"
// EXACT: %[[X:.*]] = arith.mulf
// EXACT: tile.reduce %[[X]]
// EXACT: arith.subf %[[X]]
// EXACT: tile.math "exp"(
tile.kernel "the_scale_moves_behind_the_maximum" divisors [1, 1, 1] {
^bb0(%h: f16, %scale: f32, %out: tensor<64x64x!tile.ptr<f32>>):
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !scores
  %q = tile.splat %h : f16 -> !halves
  %s = tile.dot ieee %q, %q, %zeros : !halves, !halves -> !scores
  %scales = tile.splat %scale : f32 -> !scores
  %x = arith.mulf %s, %scales : !scores
  %peak = tile.reduce %x along 1 : (!scores) -> !rows {
  ^bb0(%l: f32, %r: f32):
    %m = arith.maxnumf %l, %r : f32
    tile.yield %m : f32
  }
  %column = tile.reshape %peak : !rows -> tensor<64x1xf32>
  %peaks = tile.broadcast %column : tensor<64x1xf32> -> !scores
  %exponent = arith.subf %x, %peaks : !scores
  %p = tile.math "exp"(%exponent) : (!scores) -> !scores
  tile.store %out, %p : tensor<64x64x!tile.ptr<f32>>, !scores
}

// FOLD-LABEL: "loaded_values_are_exact"
// FOLD: %[[X:.*]] = arith.mulf
// FOLD: tile.reduce %[[X]]
// FOLD: arith.subf %[[X]]
tile.kernel "loaded_values_are_exact" divisors [1, 1, 1] {
^bb0(%in: tensor<64x64x!tile.ptr<f32>>, %scale: f32, %out: tensor<64x64x!tile.ptr<f32>>):
  %s = tile.load %in : tensor<64x64x!tile.ptr<f32>> -> !scores
  %scales = tile.splat %scale : f32 -> !scores
  %x = arith.mulf %s, %scales : !scores
  %peak = tile.reduce %x along 1 : (!scores) -> !rows {
  ^bb0(%l: f32, %r: f32):
    %m = arith.maxnumf %l, %r : f32
    tile.yield %m : f32
  }
  %column = tile.reshape %peak : !rows -> tensor<64x1xf32>
  %peaks = tile.broadcast %column : tensor<64x1xf32> -> !scores
  %exponent = arith.subf %x, %peaks : !scores
  %p = tile.math "exp"(%exponent) : (!scores) -> !scores
  tile.store %out, %p : tensor<64x64x!tile.ptr<f32>>, !scores
}

// FOLD-LABEL: "a_scaled_product_added_to_zeros"
// FOLD: %[[S:.*]] = scf.if
// FOLD: %[[MAX:.*]] = tile.reduce %[[S]]
// FOLD: arith.mulf %[[MAX]]
tile.kernel "a_scaled_product_added_to_zeros" divisors [1, 1, 1, 1] {
^bb0(%q: !halves, %k: !halves, %scale: f32, %out: tensor<64x64x!tile.ptr<f32>>):
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !scores
  %scales = tile.splat %scale : f32 -> !scores
  %s = tile.dot ieee %q, %k, %zeros : !halves, !halves -> !scores
  %scaled = arith.mulf %scales, %s : !scores
  %x = arith.addf %zeros, %scaled : !scores
  %peak = tile.reduce %x along 1 : (!scores) -> !rows {
  ^bb0(%l: f32, %r: f32):
    %m = arith.maxnumf %l, %r : f32
    tile.yield %m : f32
  }
  %column = tile.reshape %peak : !rows -> tensor<64x1xf32>
  %peaks = tile.broadcast %column : tensor<64x1xf32> -> !scores
  %exponent = arith.subf %x, %peaks : !scores
  %p = tile.math "exp"(%exponent) : (!scores) -> !scores
  tile.store %out, %p : tensor<64x64x!tile.ptr<f32>>, !scores
}

// FOLD-LABEL: "a_sum_of_two_products"
// FOLD: %[[S:.*]] = scf.if
// FOLD: %[[MAX:.*]] = tile.reduce %[[S]]
// FOLD: arith.mulf %[[MAX]]
tile.kernel "a_sum_of_two_products" divisors [1, 1, 1, 1] {
^bb0(%q: !halves, %k: !halves, %scale: f32, %out: tensor<64x64x!tile.ptr<f32>>):
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !scores
  %scales = tile.splat %scale : f32 -> !scores
  %content = tile.dot ieee %q, %k, %zeros : !halves, !halves -> !scores
  %rotary = tile.dot ieee %k, %q, %zeros : !halves, !halves -> !scores
  %s = arith.addf %content, %rotary : !scores
  %x = arith.mulf %s, %scales : !scores
  %peak = tile.reduce %x along 1 : (!scores) -> !rows {
  ^bb0(%l: f32, %r: f32):
    %m = arith.maxnumf %l, %r : f32
    tile.yield %m : f32
  }
  %column = tile.reshape %peak : !rows -> tensor<64x1xf32>
  %peaks = tile.broadcast %column : tensor<64x1xf32> -> !scores
  %exponent = arith.subf %x, %peaks : !scores
  %p = tile.math "exp"(%exponent) : (!scores) -> !scores
  tile.store %out, %p : tensor<64x64x!tile.ptr<f32>>, !scores
}

// FOLD-LABEL: "products_with_a_bias"
// FOLD: %[[S:.*]] = scf.if
// FOLD: tile.reduce %[[S]]
// FOLD: tile.rare
tile.kernel "products_with_a_bias" divisors [1, 1, 1, 1, 1] {
^bb0(%q: !halves, %k: !halves, %scale: f32, %out: tensor<64x64x!tile.ptr<f32>>, %bias: !scores):
  %scales = tile.splat %scale : f32 -> !scores
  %content = tile.dot ieee %q, %k, %bias : !halves, !halves -> !scores
  %s = tile.dot ieee %k, %q, %content : !halves, !halves -> !scores
  %x = arith.mulf %s, %scales : !scores
  %peak = tile.reduce %x along 1 : (!scores) -> !rows {
  ^bb0(%l: f32, %r: f32):
    %m = arith.maxnumf %l, %r : f32
    tile.yield %m : f32
  }
  %column = tile.reshape %peak : !rows -> tensor<64x1xf32>
  %peaks = tile.broadcast %column : tensor<64x1xf32> -> !scores
  %exponent = arith.subf %x, %peaks : !scores
  %p = tile.math "exp"(%exponent) : (!scores) -> !scores
  tile.store %out, %p : tensor<64x64x!tile.ptr<f32>>, !scores
}

// SKIP-LABEL: "masks_in_a_loop"
// SKIP: scf.if
// SKIP: else
// SKIP-NEXT: arith.select
// A mask that is no ordering of positions keeps its select.
// SKIP-NOT: scf.if
// SKIP: arith.select
tile.kernel "masks_in_a_loop" divisors [1, 1, 1, 1, 1] {
^bb0(%h: f16, %f: f32, %n: i32, %m: i32, %out: tensor<64x64x!tile.ptr<f32>>):
  %q = tile.splat %h : f16 -> !halves
  %fill = tile.splat %f : f32 -> !scores
  %i = tile.iota : tensor<64xi32>
  %row = tile.reshape %i : tensor<64xi32> -> tensor<1x64xi32>
  %columns = tile.broadcast %row : tensor<1x64xi32> -> !ints
  scf.for %k = %n to %m step %n : i32 {
    %s = tile.dot ieee %q, %q, %fill : !halves, !halves -> !scores
    %ks = tile.splat %k : i32 -> !ints
    %before = arith.cmpi slt, %columns, %ks : !ints
    %x = arith.select %before, %s, %fill : tensor<64x64xi1>, !scores
    %other = arith.cmpi ne, %columns, %ks : !ints
    %y = arith.select %other, %x, %fill : tensor<64x64xi1>, !scores
    tile.store %out, %y : tensor<64x64x!tile.ptr<f32>>, !scores
  }
}

// SINK-LABEL: "running_sums"
// SINK: scf.for
// SINK: wave.partial_sum
// SINK-NEXT: tile.fp_cast {{.*}}xf64
// The second total is stored on every iteration, so it stays whole.
// SINK: tile.reduce
// SINK: scf.yield
// SINK: tile.reduce
// Parts of either sign need float64, which this chip is slow at.
// SLOW-LABEL: "running_sums"
// SLOW-NOT: wave.partial_sum
tile.kernel "running_sums" divisors [1, 1, 1, 1] {
^bb0(%in: tensor<256x!tile.ptr<f32>>, %n: i32, %m: i32, %out: !tile.ptr<f32>):
  %zero = arith.constant 0.0 : f32
  %totals:2 = scf.for %k = %n to %m step %n iter_args(%a = %zero, %b = %zero) -> (f32, f32) : i32 {
    %x = tile.load %in : tensor<256x!tile.ptr<f32>> -> tensor<256xf32>
    %first = tile.reduce %x along 0 : (tensor<256xf32>) -> f32 {
    ^bb0(%l: f32, %r: f32):
      %s = arith.addf %l, %r : f32
      tile.yield %s : f32
    }
    %nextA = arith.addf %a, %first : f32
    %y = arith.mulf %x, %x : tensor<256xf32>
    %second = tile.reduce %y along 0 : (tensor<256xf32>) -> f32 {
    ^bb0(%l: f32, %r: f32):
      %s = arith.addf %l, %r : f32
      tile.yield %s : f32
    }
    %nextB = arith.addf %b, %second : f32
    tile.store %out, %nextB : !tile.ptr<f32>, f32
    scf.yield %nextA, %nextB : f32, f32
  }
  tile.store %out, %totals#0 : !tile.ptr<f32>, f32
}
