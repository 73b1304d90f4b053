// RUN: nereid-opt %s > %t.custom
// RUN: nereid-opt %t.custom | FileCheck %s
// RUN: nereid-opt %s --mlir-print-op-generic | nereid-opt | diff %t.custom -

!ptrs = tensor<8x!tile.ptr<f32>>
!ints = tensor<8xi32>
!floats = tensor<8xf32>

// CHECK-LABEL: "shapes" divisors [16, 1]
tile.kernel "shapes" divisors [16, 1] {
^bb0(%p: !tile.ptr<f32>, %x: f32):
  // CHECK: tile.program_id 1
  %id = tile.program_id 1
  // CHECK: tile.num_programs 2
  %count = tile.num_programs 2
  // CHECK: tile.iota : tensor<4xi32>
  %i = tile.iota : tensor<4xi32>
  // CHECK: tile.splat %{{.*}} : f32 -> tensor<8xf32>
  %xs = tile.splat %x : f32 -> !floats
  // CHECK: tile.reshape %{{.*}} : tensor<8xf32> -> tensor<1x8xf32>
  %row = tile.reshape %xs : !floats -> tensor<1x8xf32>
  // CHECK: tile.broadcast %{{.*}} : tensor<1x8xf32> -> tensor<2x8xf32>
  %rows = tile.broadcast %row : tensor<1x8xf32> -> tensor<2x8xf32>
  // CHECK: tile.permute %{{.*}} [1, 0] : tensor<2x8xf32> -> tensor<8x2xf32>
  %pairs = tile.permute %rows [1, 0] : tensor<2x8xf32> -> tensor<8x2xf32>
  // CHECK: tile.split %{{.*}} : tensor<8x2xf32> -> tensor<8xf32>
  %a, %b = tile.split %pairs : tensor<8x2xf32> -> !floats
  // CHECK: tile.join %{{.*}}, %{{.*}} : tensor<8xf32> -> tensor<8x2xf32>
  %joined = tile.join %a, %b : !floats -> tensor<8x2xf32>
  // CHECK: tile.gather %{{.*}}[%{{.*}}] along 0 : (tensor<8xf32>, tensor<4xi32>) -> tensor<4xf32>
  %picked = tile.gather %a[%i] along 0 : (!floats, tensor<4xi32>) -> tensor<4xf32>
}

// CHECK-LABEL: "arithmetic"
tile.kernel "arithmetic" divisors [16, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %n: i32, %x: !floats, %m: tensor<8x8xf32>):
  // CHECK: tile.addptr %{{.*}}, %{{.*}} : !tile.ptr<f32>, i32
  %q = tile.addptr %p, %n : !tile.ptr<f32>, i32
  // CHECK: tile.ptr_cast %{{.*}} : !tile.ptr<f32> -> i64
  %address = tile.ptr_cast %q : !tile.ptr<f32> -> i64
  // CHECK: tile.fp_cast %{{.*}} {towardZero} : tensor<8xf32> -> tensor<8xf16>
  %half = tile.fp_cast %x {towardZero} : !floats -> tensor<8xf16>
  // CHECK: tile.math "exp2"(%{{.*}}) : (tensor<8xf32>) -> tensor<8xf32>
  %e = tile.math "exp2"(%x) : (!floats) -> !floats
  // CHECK: tile.hint multipleof %{{.*}} [4] : i32
  %h = tile.hint multipleof %n [4] : i32
  // CHECK: tile.inline_asm(%{{.*}}) {assembly = "mov.u32 $0, $1;", constraints = "=r,r", pack = 1 : i32, pure}
  %same = tile.inline_asm(%n) {assembly = "mov.u32 $0, $1;", constraints = "=r,r", pack = 1 : i32, pure} : (i32) -> i32
  // CHECK: tile.dot tf32 %{{.*}} {columns = 5 : i32, depth = 8 : i32}
  %d = tile.dot tf32 %m, %m, %m {columns = 5 : i32, depth = 8 : i32} : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  // CHECK: tile.reduce %{{.*}} along 0 : (tensor<8xf32>) -> f32
  %sum = tile.reduce %x along 0 : (!floats) -> f32 {
  ^bb0(%l: f32, %r: f32):
    %s = arith.addf %l, %r : f32
    // CHECK: tile.yield %{{.*}} : f32
    tile.yield %s : f32
  }
  // CHECK: tile.scan %{{.*}} along 0 {reverse} : (tensor<8xf32>) -> tensor<8xf32>
  %lasts = tile.scan %x along 0 {reverse} : (!floats) -> !floats {
  ^bb0(%l: f32, %r: f32):
    tile.yield %r : f32
  }
}

// CHECK-LABEL: "effects"
tile.kernel "effects" divisors [16, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %f: f32, %at: !ptrs, %mask: tensor<8xi1>):
  // CHECK: tile.await_launch
  tile.await_launch
  // CHECK: tile.load %{{.*}} {cache = 2 : i32, isVolatile} : tensor<8x!tile.ptr<f32>> -> tensor<8xf32>
  %x = tile.load %at {cache = 2 : i32, isVolatile} : !ptrs -> !floats
  // CHECK: tile.load %{{.*}} if %{{.*}} else %{{.*}} : {{.*}}, tensor<8xi1> else tensor<8xf32> -> tensor<8xf32>
  %y = tile.load %at if %mask else %x : !ptrs, tensor<8xi1> else !floats -> !floats
  // CHECK: tile.barrier
  tile.barrier
  // CHECK: tile.store %{{.*}}, %{{.*}} if %{{.*}} : tensor<8x!tile.ptr<f32>>, tensor<8xf32>, tensor<8xi1>
  tile.store %at, %y if %mask : !ptrs, !floats, tensor<8xi1>
  // CHECK: tile.atomic fadd acqrel device %{{.*}}, %{{.*}} if
  %old = tile.atomic fadd acqrel device %at, %y if %mask : !ptrs, !floats, tensor<8xi1>
  // CHECK: tile.atomic load acquire system
  %read = tile.atomic load acquire system %p, %f : !tile.ptr<f32>, f32
  // CHECK: = tile.clock
  %now = tile.clock
  // CHECK: tile.compare_swap relaxed system %{{.*}} : !tile.ptr<f32>, f32
  %seen = tile.compare_swap relaxed system %p, %f, %f : !tile.ptr<f32>, f32
  // CHECK: tile.print "here"{{$}}
  tile.print "here"
  // CHECK: tile.print "f is", %{{.*}} : f32 {hexadecimal}
  tile.print "f is", %f : f32 {hexadecimal}
  // CHECK: tile.assert %{{.*}}, "out of range" : tensor<8xi1>
  tile.assert %mask, "out of range" : tensor<8xi1>
  // CHECK: tile.admit_launch
  tile.admit_launch
}

// CHECK-LABEL: "views"
// CHECK-NEXT: (%[[P:.*]]: !tile.ptr<f32>, %[[S:.*]]: i64, %[[N:.*]]: i32, %[[M:.*]]: i32, %[[ROWS:.*]]: tensor<8xi64>)
tile.kernel "views" divisors [16, 1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %m: i32, %rows: tensor<8xi64>):
  // CHECK: tile.view %[[P]] strides[%[[S]]] counts[%[[N]]] {wave.compact} :
  %plain = tile.view %p strides [%s] counts [%n] {wave.compact} : !tile.ptr<f32> -> !ptrs
  // CHECK: counts[%[[N]]] starts[%[[M]]] {wave.one_sided} :
  %late = tile.view %p strides [%s] counts [%n] starts [%m] {wave.one_sided} : !tile.ptr<f32> -> !ptrs
  // CHECK: counts[%[[N]], %[[M]]] starts[%[[M]], %[[N]]] indexed 1 by %[[ROWS]] : tensor<8xi64> :
  %gathered = tile.view %p strides [%s, %s] counts [%n, %m] starts [%m, %n] indexed 1 by %rows : tensor<8xi64>
      : !tile.ptr<f32> -> tensor<4x8x!tile.ptr<f32>>
}

// CHECK-LABEL: "marks"
tile.kernel "marks" divisors [1, 1, 1] {
^bb0(%n: i32, %x: f32, %c: i1):
  scf.for %i = %n to %n step %n : i32 {
    // CHECK: arith.mulf {{.*}} {tile.rounded}
    %square = arith.mulf %x, %x {tile.rounded} : f32
    // CHECK: arith.select {{.*}} {tile.rare}
    %y = arith.select %c, %square, %x {tile.rare} : f32
  // CHECK: } {tile.ordered, tile.stages = 3 : i32, wave.programs}
  } {tile.ordered, tile.stages = 3 : i32, wave.programs}
}

#l = #wave.layout<lanes = [1, 2, 4, 0, 0], waves = [0]>
!placed = tensor<4x4xf32, #l>
!box = tensor<4x4x!tile.ptr<f32>>
!buffer = !wave.buffer<shared, tensor<4x4xf32>, [1, 2, 5, 8]>
!sum = !wave.token<!placed>

// CHECK-LABEL: "registers_and_buffers"
tile.kernel "registers_and_buffers" divisors [1, 1, 1] {
^bb0(%free: tensor<4x4xf32>, %n: i32, %rare: tensor<4x4xi1, #l>):
  // CHECK: wave.convert %{{.*}} -> tensor<4x4xf32, #wave.layout<lanes = [1, 2, 4, 0, 0], waves = [0]>>
  %x = wave.convert %free : tensor<4x4xf32> -> !placed
  // CHECK: wave.partial_sum %{{.*}} along 1 :
  %parts = wave.partial_sum %x along 1 : !placed -> !placed
  // CHECK: wave.vote %{{.*}} : tensor<4x4xi1,
  %any = wave.vote %rare : tensor<4x4xi1, #l>
  // CHECK: wave.failure_flag : !tile.ptr<i32>
  %flag = wave.failure_flag : !tile.ptr<i32>
  // CHECK: wave.stop
  scf.if %any { wave.stop }
  // CHECK: wave.alloc 2 {wave.offset = 128 : i32} : !wave.buffer<shared, tensor<4x4xf32>, [1, 2, 5, 8]>
  %ring = wave.alloc 2 {wave.offset = 128 : i32} : !buffer
  // CHECK: wave.slot %{{.*}}[%{{.*}}] : !wave.buffer
  %slot = wave.slot %ring[%n] : !buffer
  // CHECK: wave.reinterpret %{{.*}} -> !wave.buffer<shared, tensor<16xi32>, [1, 2, 4, 8]>
  %words = wave.reinterpret %slot : !buffer -> !wave.buffer<shared, tensor<16xi32>, [1, 2, 4, 8]>
  // CHECK: wave.write %{{.*}}, %{{.*}} : tensor<4x4xf32, {{.*}}, !wave.buffer
  wave.write %x, %slot : !placed, !buffer
  // CHECK: wave.fence_proxy{{$}}
  wave.fence_proxy
  // CHECK: wave.fence_proxy global
  wave.fence_proxy global
  // CHECK: wave.barrier
  wave.barrier
  %always = arith.constant true
  // CHECK: wave.take_turn
  wave.take_turn
  // CHECK: wave.give_turn %true{{.*}}, %true
  wave.give_turn %always, %always
  // CHECK: wave.read %{{.*}} -> tensor<4x4xf32,
  %y = wave.read %slot : !buffer -> !placed
  %cell = wave.alloc 1 : !wave.buffer<shared, tensor<1xi32>, []>
  // CHECK: wave.read %{{.*}} : !wave.buffer<shared, tensor<1xi32>, []> -> i32
  %m = wave.read %cell : !wave.buffer<shared, tensor<1xi32>, []> -> i32
}

// CHECK-LABEL: "products_and_tokens"
tile.kernel "products_and_tokens" divisors [1, 1, 1, 1] {
^bb0(%x: !placed, %b: !buffer, %at: !box, %mask: tensor<4x4xi1>):
  // CHECK: wave.mma [] %
  %scalar = wave.mma [] %x, %x, %x : !placed, !placed, !placed -> !placed
  // CHECK: wave.mma by "mma" [0, -1] %{{.*}} {columns = 3 : i32, steps = array<i32: 1, 2>}
  %part = wave.mma by "mma" [0, -1] %x, %b, %x {columns = 3 : i32, steps = array<i32: 1, 2>} : !placed, !buffer, !placed -> !placed
  // CHECK: %[[FIRST:.*]] = wave.ready %{{.*}} -> !wave.token<tensor<4x4xf32,
  %first = wave.ready %x : !placed -> !sum
  // CHECK: %[[NEXT:.*]] = wave.mma warp_group [0, 1] %{{.*}}, %[[FIRST]] {carried}
  %next = wave.mma warp_group [0, 1] %b, %b, %first {carried} : !buffer, !buffer, !sum -> !sum
  // CHECK: wave.await for %[[NEXT]] : {{.*}} after %[[FIRST]] : {{.*}} using %{{.*}} {pending = 1 : i32} -> tensor<4x4xf32,
  %y = wave.await for %next : !sum after %first : !sum using %b : !buffer {pending = 1 : i32} -> !placed
  // CHECK: wave.keep %{{.*}} : tensor<4x4xf32,
  wave.keep %x : !placed
  // CHECK: wave.copy by #wave.layout<{{.*}}> from %{{.*}} to %{{.*}} if %{{.*}} {wave.contiguous = array<i32: 0, 1>, wave.vector = 2 : i32}
  wave.copy by #l from %at to %b if %mask {wave.contiguous = array<i32: 0, 1>, wave.vector = 2 : i32} : !box, !buffer, tensor<4x4xi1>
  // CHECK: %[[COPIES:.*]] = wave.commit : !wave.token{{$}}
  %copies = wave.commit : !wave.token
  // CHECK: wave.await after %[[COPIES]] : !wave.token{{$}}
  wave.await after %copies : !wave.token
}

#plan = #wave.plan<
  steps = [constant -1, argument 1, grid 2, units 0, add 0 1, sub 1 2, mul 2 3, div 3 4, rem 4 5,
           min 5 6, max 6 7, at_most 7 8, queue 0],
  guards = [11 "a \"quoted\" reason"],
  maps = [bits 4 at 0 swizzle 0 extents = [4, 4] box = [4, 4] strides = [1],
          float 4 at 0 swizzle 32 extents = [8, 4] box = [8, 4] strides = [4],
          bfloat 2 at 0 swizzle 128 extents = [64, 4] box = [64, 4] strides = [5]],
  arguments = [12, 6], grid = [3, 2, 1]>

// CHECK-LABEL: "roles_and_the_launch"
// CHECK-SAME: #wave.plan<steps = [constant -1, argument 1, grid 2, units 0, add 0 1, sub 1 2, mul 2 3, div 3 4, rem 4 5,
// CHECK-SAME: min 5 6, max 6 7, at_most 7 8, queue 0], guards = [11 "a \22quoted\22 reason"],
// CHECK-SAME: maps = [bits 4 at 0 swizzle 0 extents = [4, 4] box = [4, 4] strides = [1],
// CHECK-SAME: float 4 at 0 swizzle 32 extents = [8, 4] box = [8, 4] strides = [4],
// CHECK-SAME: bfloat 2 at 0 swizzle 128 extents = [64, 4] box = [64, 4] strides = [5]],
// CHECK-SAME: arguments = [12, 6], grid = [3, 2, 1]>
// CHECK-SAME: #wave.resources<waves = 8, shared = 147584, registers = 168, blocks = 1>
tile.kernel "roles_and_the_launch" divisors [16, 16, 1, 1, 1, 1] attributes {
    wave.plan = #plan,
    wave.resources = #wave.resources<waves = 8, shared = 147584, registers = 168, blocks = 1>} {
^bb0(%p: !tile.ptr<f32>, %s: i64, %ran: i1, %x: !placed, %b: !buffer, %unused: !wave.channel):
  // CHECK: !wave.channel
  // CHECK: %[[CHANNEL:.*]] = wave.channel 3 fills 1 drains 8
  %channel = wave.channel 3 fills 1 drains 8
  // CHECK: wave.block_id
  %block = wave.block_id
  // CHECK: %[[QUEUE:.*]] = wave.plan_argument 0
  %queue = wave.plan_argument 0
  %view = tile.view %p strides [%s, %s] counts [%block, %block] : !tile.ptr<f32> -> !box
  // CHECK: wave.roles waves [8, 4] threads [256, 128] registers [232, 40] {
  wave.roles waves [8, 4] threads [256, 128] registers [232, 40] {
    // CHECK: %[[FULL:.*]] = wave.get %[[CHANNEL]]
    %slot = wave.get %channel
    // CHECK: wave.release %[[CHANNEL]][%[[FULL]]]{{$}}
    wave.release %channel[%slot]
    // CHECK: wave.release %[[CHANNEL]][%[[FULL]]] if %
    wave.release %channel[%slot] if %ran
    // CHECK: wave.store_bulk %{{.*}} through %{{.*}} map 0 :
    wave.store_bulk %view, %x through %b map 0 : !box, !placed, !buffer
    // CHECK: wave.store_bulk adds %{{.*}} through %{{.*}} map 1 :
    wave.store_bulk adds %view, %x through %b map 1 : !box, !placed, !buffer
    // CHECK: wave.wait_stores
    wave.wait_stores
  // CHECK: }, {
  }, {
    // CHECK: %[[FREE:.*]] = wave.acquire %[[CHANNEL]]
    %slot = wave.acquire %channel
    // CHECK: wave.once {
    wave.once {
      // CHECK: wave.draw %[[QUEUE]] of %
      %ticket = wave.draw %queue of %block
      // CHECK: wave.publish %[[CHANNEL]][%[[FREE]]] bytes 64
      wave.publish %channel[%slot] bytes 64
      // CHECK: wave.copy map 0 from %{{.*}} to %{{.*}} filling %[[CHANNEL]][%[[FREE]]] :
      wave.copy map 0 from %view to %b filling %channel[%slot] : !box, !buffer
    }
    // CHECK: wave.publish %[[CHANNEL]][%[[FREE]]] copies
    wave.publish %channel[%slot] copies
  }
}
