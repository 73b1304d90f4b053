// RUN: nereid-opt %s | nereid-opt | FileCheck %s

// CHECK-LABEL: "tile_ops" divisors [16, 1]
tile.kernel "tile_ops" divisors [16, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32):
  // CHECK: tile.program_id 1
  %id = tile.program_id 1
  %i = tile.iota : tensor<8xi32>
  // CHECK: tile.hint multipleof %{{.*}} [4] : i32
  %h = tile.hint multipleof %n [4] : i32
  %ps = tile.splat %p : !tile.ptr<f32> -> tensor<8x!tile.ptr<f32>>
  %at = tile.addptr %ps, %i : tensor<8x!tile.ptr<f32>>, tensor<8xi32>
  %mask = arith.cmpi slt, %i, %i : tensor<8xi32>
  // CHECK: tile.load %{{.*}} if %{{.*}} : tensor<8x!tile.ptr<f32>>, tensor<8xi1> -> tensor<8xf32>
  %x = tile.load %at if %mask : tensor<8x!tile.ptr<f32>>, tensor<8xi1> -> tensor<8xf32>
  // CHECK: tile.math "exp2"
  %e = tile.math "exp2"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  %m = tile.reshape %e : tensor<8xf32> -> tensor<2x4xf32>
  // CHECK: tile.permute %{{.*}} [1, 0] : tensor<2x4xf32> -> tensor<4x2xf32>
  %t = tile.permute %m [1, 0] : tensor<2x4xf32> -> tensor<4x2xf32>
  %a, %b = tile.split %t : tensor<4x2xf32> -> tensor<4xf32>
  // CHECK: tile.reduce %{{.*}} along 0
  %sum = tile.reduce %a along 0 : (tensor<4xf32>) -> f32 {
  ^bb0(%l: f32, %r: f32):
    %s = arith.addf %l, %r : f32
    tile.yield %s : f32
  }
  // CHECK: tile.atomic fadd acqrel device
  %old = tile.atomic fadd acqrel device %p, %sum : !tile.ptr<f32>, f32
}

#rows = #wave.layout<lanes = [1, 2, 4, 0, 0], waves = []>
!buffer = !wave.shared<tensor<8xf32>, [1, 2, 5]>

// CHECK-LABEL: "wave_ops"
tile.kernel "wave_ops" divisors [] {
  %i = tile.iota : tensor<8xi32>
  %f = arith.sitofp %i : tensor<8xi32> to tensor<8xf32>
  // CHECK: wave.convert %{{.*}} -> tensor<8xf32, #wave.layout<lanes = [1, 2, 4, 0, 0], waves = []>>
  %x = wave.convert %f : tensor<8xf32> -> tensor<8xf32, #rows>
  // CHECK: wave.alloc 2 : !wave.shared<tensor<8xf32>, [1, 2, 5]>
  %buffer = wave.alloc 2 : !buffer
  wave.write %x, %buffer : tensor<8xf32, #rows>, !buffer
  // CHECK: wave.await 1 for %{{.*}} reading
  %y = wave.await 1 for %x : tensor<8xf32, #rows> reading %buffer : !buffer
  %channel = wave.channel 2
  // CHECK: wave.roles producer
  wave.roles producer {
    wave.commit_copies
  } consumer {
    // CHECK: wave.get
    %slot = wave.get %channel
    wave.release %channel
  }
}
