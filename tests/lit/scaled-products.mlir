// RUN: nereid-opt %s --target=gfx950 --decode-scales | FileCheck %s --check-prefixes=CHECK,CDNA4
// RUN: nereid-opt %s --target=gfx942 --decode-scales | FileCheck %s --check-prefixes=CHECK,CDNA3

!sum = tensor<32x32xf32>
!out = tensor<32x32x!tile.ptr<f32>>

// CHECK-LABEL: "formats_of_an_instruction"
// CDNA4-NOT: tile.math
// CDNA4: tile.dot {{.*}} scales(
// CDNA3-NOT: tile.math
// CDNA3: tile.dot {{.*}} : tensor<32x64xbf16>, tensor<64x32xbf16>
tile.kernel "formats_of_an_instruction" divisors [1, 1, 1, 1, 1, 1] {
^bb0(%a: tensor<32x64xf8E4M3FN>, %b: tensor<32x32xi8>, %s: tensor<32x2xi8>, %t: tensor<2x32xi8>, %c: !sum, %to: !out):
  %d = tile.dot ieee %a, %b, %c scales(%s, %t : tensor<32x2xi8>, tensor<2x32xi8>)
      : tensor<32x64xf8E4M3FN>, tensor<32x32xi8> -> !sum
  tile.store %to, %d : !out, !sum
}

// CHECK-LABEL: "a_depth_that_leaves_lanes_empty"
// CDNA4: tile.math "scaled_e4m3"
// CDNA4: tile.math "scaled_e2m1"
// CHECK: tile.dot {{.*}} : tensor<32x32xbf16>, tensor<32x32xbf16>
tile.kernel "a_depth_that_leaves_lanes_empty" divisors [1, 1, 1, 1, 1, 1] {
^bb0(%a: tensor<32x32xf8E4M3FN>, %b: tensor<16x32xi8>, %s: tensor<32x1xi8>, %t: tensor<1x32xi8>, %c: !sum, %to: !out):
  %d = tile.dot ieee %a, %b, %c scales(%s, %t : tensor<32x1xi8>, tensor<1x32xi8>)
      : tensor<32x32xf8E4M3FN>, tensor<16x32xi8> -> !sum
  tile.store %to, %d : !out, !sum
}

// CHECK-LABEL: "blocks_that_differ"
// CHECK: tile.dot {{.*}} : tensor<32x64xbf16>, tensor<64x32xbf16>
tile.kernel "blocks_that_differ" divisors [1, 1, 1, 1, 1] {
^bb0(%a: tensor<32x32xi8>, %s: tensor<32x2xi8>, %t: tensor<1x32xi8>, %c: !sum, %to: !out):
  %d = tile.dot ieee %a, %a, %c scales(%s, %t : tensor<32x2xi8>, tensor<1x32xi8>)
      : tensor<32x32xi8>, tensor<32x32xi8> -> !sum
  tile.store %to, %d : !out, !sum
}

// CHECK-LABEL: "halves_stay_halves"
// CHECK: tile.dot {{.*}} : tensor<32x64xf16>, tensor<64x32xf16>
tile.kernel "halves_stay_halves" divisors [1, 1, 1, 1, 1, 1] {
^bb0(%a: tensor<32x64xf16>, %b: tensor<32x32xi8>, %s: tensor<32x2xi8>, %t: tensor<2x32xi8>, %c: !sum, %to: !out):
  %d = tile.dot ieee %a, %b, %c scales(%s, %t : tensor<32x2xi8>, tensor<2x32xi8>)
      : tensor<32x64xf16>, tensor<32x32xi8> -> !sum
  tile.store %to, %d : !out, !sum
}
