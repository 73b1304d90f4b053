// RUN: nereid-opt --split-input-file --verify-diagnostics %s

// expected-error @below {{expected distinct powers of two or 0, got 1}}
#twice = #wave.layout<lanes = [1, 1], waves = []>

// -----

// expected-error @below {{expected distinct powers of two or 0, got 3}}
#odd = #wave.layout<lanes = [], waves = [3]>

// -----

// expected-error @below {{each with its own leading bit}}
!overlapping = !wave.buffer<shared, tensor<4xf32>, [2, 3]>

// -----

// expected-error @below {{expected a pitch below 8, got 9}}
!padded_past_its_end = !wave.buffer<shared, tensor<4xf32>, [1, 2] pitch 9>

// -----

// expected-error @below {{expected one offset for each index bit}}
!long = !wave.buffer<shared, tensor<4xf32>, [1, 2, 0]>

// -----

// expected-error @below {{unknown name 'pow'}}
#plan = #wave.plan<steps = [constant 1, pow 0 0], guards = [], maps = [], arguments = [], grid = []>

// -----

// expected-error @below {{expected a plan that names only earlier steps, with whole tensor maps}}
#plan = #wave.plan<steps = [constant 1, add 0 1], guards = [], maps = [], arguments = [], grid = []>

// -----

// expected-error @below {{expected a plan that names only earlier steps, with whole tensor maps}}
#plan = #wave.plan<steps = [constant 1], guards = [1 "missing"], maps = [], arguments = [], grid = []>

// -----

// expected-error @below {{expected a plan that names only earlier steps, with whole tensor maps}}
#plan = #wave.plan<steps = [constant 16], guards = [], maps = [bits 2 at 0 swizzle 0 extents = [8, 8] box = [8] strides = [0]], arguments = [], grid = []>

// -----

// expected-error @below {{cannot take wave.plan = 1}}
tile.kernel "plan_of_another_kind" divisors [] attributes {wave.plan = 1} {
^bb0:
}

// -----

tile.kernel "resources_off_the_kernel" divisors [] {
  // expected-error @below {{cannot take wave.resources}}
  wave.barrier {wave.resources = #wave.resources<waves = 4, shared = 0, registers = 0, blocks = 0>}
}

// -----

tile.kernel "vector_off_an_access" divisors [] {
  // expected-error @below {{cannot take wave.vector = 2}}
  wave.barrier {wave.vector = 2}
}

// -----

tile.kernel "contiguous_of_another_kind" divisors [1] {
^bb0(%p: !tile.ptr<f32>):
  // expected-error @below {{cannot take wave.contiguous = 2}}
  %x = tile.load %p {wave.contiguous = 2} : !tile.ptr<f32> -> f32
}

// -----

tile.kernel "compact_off_a_view" divisors [] {
  // expected-error @below {{cannot take wave.compact = unit}}
  wave.barrier {wave.compact}
}

// -----

tile.kernel "programs_off_a_loop" divisors [] {
  // expected-error @below {{cannot take wave.programs = unit}}
  wave.barrier {wave.programs}
}

// -----

!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
tile.kernel "offset_of_another_kind" divisors [] {
  // expected-error @below {{cannot take wave.offset = unit}}
  %b = wave.alloc 1 {wave.offset} : !b
}

// -----

tile.kernel "convert_beyond_the_tile" divisors [1] {
^bb0(%i: tensor<4xi32>):
  // expected-error @below {{expected layout entries below 4, got 4}}
  %x = wave.convert %i : tensor<4xi32> -> tensor<4xi32, #wave.layout<lanes = [4], waves = []>>
}

// -----

!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
tile.kernel "write_a_free_tile" divisors [1, 1] {
^bb0(%x: tensor<2x2xf32>, %b: !b):
  // expected-error @below {{expected a layout on 'tensor<2x2xf32>'}}
  wave.write %x, %b : tensor<2x2xf32>, !b
}

// -----

!wide = tensor<2x4xf32, #wave.layout<lanes = [1], waves = []>>
!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
tile.kernel "read_another_tile" divisors [1] {
^bb0(%b: !b):
  // expected-error @below {{expected the same tile on both sides}}
  %x = wave.read %b : !b -> !wide
}

// -----

!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
tile.kernel "read_a_scalar" divisors [1] {
^bb0(%b: !b):
  // expected-error @below {{expected a buffer of one 'f32', got 'tensor<2x2xf32>'}}
  %x = wave.read %b : !b -> f32
}

// -----

!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
!c = !wave.buffer<shared, tensor<2xf32>, [1]>
tile.kernel "reinterpret" divisors [1] {
^bb0(%b: !b):
  // expected-error @below {{expected 16 bytes, got 8}}
  %c = wave.reinterpret %b : !b -> !c
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
!u = tensor<2x2xf32, #wave.layout<lanes = [2], waves = []>>
tile.kernel "mma_changes_the_layout" divisors [1] {
^bb0(%x: !t):
  // expected-error @below {{expected an accumulator and a result of one placed tile}}
  %y = wave.mma [] %x, %x, %x : !t, !t, !t -> !u
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
tile.kernel "warp_group_on_registers" divisors [1] {
^bb0(%x: !t):
  // expected-error @below {{expected no instruction and a buffer on the right, for a warp group}}
  %y = wave.mma warp_group [0] %x, %x, %x : !t, !t, !t -> !t
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
tile.kernel "warp_group_with_an_instruction" divisors [1, 1] {
^bb0(%x: !t, %b: !b):
  // expected-error @below {{expected no instruction and a buffer on the right, for a warp group}}
  %y = wave.mma warp_group by "mma" [0] %x, %b, %x : !t, !b, !t -> !t
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
tile.kernel "token_without_a_warp_group" divisors [1] {
^bb0(%x: !t):
  // expected-error @below {{expected a warp group that gives a token, for asynchronous work}}
  %y = wave.mma [] %x, %x, %x : !t, !t, !t -> !wave.token<!t>
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
tile.kernel "carried_without_a_warp_group" divisors [1] {
^bb0(%x: !t):
  // expected-error @below {{expected a warp group that gives a token, for asynchronous work}}
  %y = wave.mma [] %x, %x, %x {carried} : !t, !t, !t -> !t
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
tile.kernel "mma_in_place_of_a_wait" divisors [1, 1] {
^bb0(%b: !b, %sum: !wave.token<!t>):
  // expected-error @below {{expected a warp group that gives a token, for asynchronous work}}
  %y = wave.mma warp_group [0] %b, %b, %sum : !b, !b, !wave.token<!t> -> !t
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
!wide = tensor<2x4xf32, #wave.layout<lanes = [1], waves = []>>
tile.kernel "mma_shapes" divisors [1, 1] {
^bb0(%x: !t, %w: !wide):
  // expected-error @below {{cannot multiply [2, 4] by [2, 2]}}
  %y = wave.mma [] %w, %x, %x : !wide, !t, !t -> !t
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
tile.kernel "mma_steps" divisors [1] {
^bb0(%x: !t):
  // expected-error @below {{expected a range of the 2 steps, got [1, 3]}}
  %y = wave.mma [] %x, %x, %x {steps = array<i32: 1, 3>} : !t, !t, !t -> !t
}

// -----

!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
!ptrs = tensor<2x2x!tile.ptr<f32>>
tile.kernel "copy_by_nothing" divisors [1, 1] {
^bb0(%at: !ptrs, %b: !b):
  // expected-error @below {{expected either a layout, a map, or a view and a buffer with a pitch}}
  wave.copy from %at to %b : !ptrs, !b
}

// -----

!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
!ptrs = tensor<2x2x!tile.ptr<f32>>
tile.kernel "bulk_copy_without_a_slot" divisors [1, 1] {
^bb0(%at: !ptrs, %b: !b):
  // expected-error @below {{expected either a layout, or a map with a slot to fill and no mask}}
  wave.copy map 0 from %at to %b : !ptrs, !b
}

// -----

!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
!ptrs = tensor<2x2x!tile.ptr<f32>>
tile.kernel "bulk_copy_with_a_mask" divisors [1, 1, 1, 1, 1] {
^bb0(%at: !ptrs, %b: !b, %c: !wave.channel, %n: i32, %mask: tensor<2x2xi1>):
  // expected-error @below {{expected either a layout, or a map with a slot to fill and no mask}}
  wave.copy map 0 from %at to %b if %mask filling %c[%n] : !ptrs, !b, tensor<2x2xi1>
}

// -----

!c = !wave.buffer<shared, tensor<2xf32>, [1]>
!ptrs = tensor<2x2x!tile.ptr<f32>>
tile.kernel "copy_another_tile" divisors [1, 1] {
^bb0(%at: !ptrs, %c: !c):
  // expected-error @below {{expected the pointers of 'tensor<2xf32>'}}
  wave.copy by #wave.layout<lanes = [1], waves = []> from %at to %c : !ptrs, !c
}

// -----

!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
!ptrs = tensor<2x2x!tile.ptr<f32>>
tile.kernel "bulk_copy_without_a_view" divisors [1, 1, 1, 1] {
^bb0(%at: !ptrs, %b: !b, %c: !wave.channel, %n: i32):
  // expected-error @below {{expected a view of rank two, which only a load may index}}
  wave.copy map 0 from %at to %b filling %c[%n] : !ptrs, !b
}

// -----

!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
!ptrs = tensor<2x2x!tile.ptr<f32>>
tile.kernel "bulk_copy_without_its_map" divisors [1, 1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %b: !b, %c: !wave.channel):
  %v = tile.view %p strides [%s, %s] counts [%n, %n] : !tile.ptr<f32> -> !ptrs
  // expected-error @below {{expected one of the plan's 0 tensor maps, got 0}}
  wave.copy map 0 from %v to %b filling %c[%n] : !ptrs, !b
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
!ptrs = tensor<2x2x!tile.ptr<f32>>
tile.kernel "bulk_store_of_gathered_rows" divisors [1, 1, 1, 1, 1, 1] {
^bb0(%p: !tile.ptr<f32>, %s: i64, %n: i32, %o: tensor<2xi64>, %x: !t, %b: !b):
  %v = tile.view %p strides [%s, %s] counts [%n, %n] indexed 0 by %o : tensor<2xi64> : !tile.ptr<f32> -> !ptrs
  // expected-error @below {{expected a view of rank two, which only a load may index}}
  wave.store_bulk %v, %x through %b map 0 : !ptrs, !t, !b
}

// -----

!wide = tensor<2x4xf32, #wave.layout<lanes = [1], waves = []>>
!b = !wave.buffer<shared, tensor<2x2xf32>, [1, 2]>
!ptrs = tensor<2x2x!tile.ptr<f32>>
tile.kernel "bulk_store_of_another_tile" divisors [1, 1, 1] {
^bb0(%at: !ptrs, %x: !wide, %b: !b):
  // expected-error @below {{expected a placed tile of the view's shape}}
  wave.store_bulk %at, %x through %b map 0 : !ptrs, !wide, !b
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
tile.kernel "commit" divisors [] {
  // expected-error @below {{expected a token that holds no tile}}
  %copies = wave.commit : !wave.token<!t>
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
!u = tensor<2x2xf32, #wave.layout<lanes = [2], waves = []>>
tile.kernel "ready" divisors [1] {
^bb0(%x: !t):
  // expected-error @below {{expected a token of}}
  %sum = wave.ready %x : !t -> !wave.token<!u>
}

// -----

tile.kernel "await_nothing" divisors [] {
  // expected-error @below {{expected the tokens either of products or of copies}}
  wave.await
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
tile.kernel "await_both_kinds" divisors [1, 1] {
^bb0(%copies: !wave.token, %sum: !wave.token<!t>):
  // expected-error @below {{expected the tokens either of products or of copies}}
  wave.await after %copies, %sum : !wave.token, !wave.token<!t>
}

// -----

!t = tensor<2x2xf32, #wave.layout<lanes = [1], waves = []>>
!u = tensor<2x2xf32, #wave.layout<lanes = [2], waves = []>>
tile.kernel "await_another_tile" divisors [1] {
^bb0(%sum: !wave.token<!t>):
  // expected-error @below {{expected one result for the tile of each token}}
  %x = wave.await for %sum : !wave.token<!t> -> !u
}

// -----

tile.kernel "roles_lists" divisors [] {
  // expected-error @below {{expected waves, threads and registers for each of 1 roles}}
  wave.roles waves [4, 4] threads [128] registers [0] { wave.barrier }
}

// -----

tile.kernel "roles_threads" divisors [] {
  // expected-error @below {{expected powers of two, and each role to start at a multiple of its waves}}
  wave.roles waves [4] threads [96] registers [0] { wave.barrier }
}

// -----

tile.kernel "roles_alignment" divisors [] {
  // expected-error @below {{expected powers of two, and each role to start at a multiple of its waves}}
  wave.roles waves [4, 8] threads [1, 256] registers [0, 0] { wave.barrier }, { wave.barrier }
}

// -----

tile.kernel "roles_before_the_end" divisors [] {
  // expected-error @below {{expected to end the kernel}}
  wave.roles waves [4] threads [128] registers [0] { wave.barrier }
  wave.barrier
}

// -----

tile.kernel "publish" divisors [1, 1] {
^bb0(%c: !wave.channel, %n: i32):
  // expected-error @below {{expected bytes or copies, but not both}}
  wave.publish %c[%n] bytes 16 copies
}

// -----

tile.kernel "plan_argument" divisors [] {
  // expected-error @below {{expected one of the plan's 0 arguments, got 0}}
  %n = wave.plan_argument 0
}
