// RUN: nereid-opt %s --place-on-waves --target=sm_90a | FileCheck %s --check-prefix=HOPPER
// RUN: nereid-opt %s --place-on-waves --target=sm_80 | FileCheck %s --check-prefix=RING
// RUN: nereid-opt %s --place-on-waves --target=gfx950 --num-stages=3 | FileCheck %s --check-prefix=DIRECT
// RUN: nereid-opt %s --place-on-waves --target=gfx942 | FileCheck %s --check-prefixes=EARLY,DELAY
// RUN: nereid-opt %s --place-on-waves --target=gfx1100 | FileCheck %s --check-prefixes=EARLY,WHOLE
// RUN: nereid-opt %s --place-on-waves --target=sm_80 --num-stages=1 | FileCheck %s --check-prefixes=ONE,HINT
// RUN: nereid-opt %s --place-on-waves --target=sm_80 --num-stages=1 --pin-schedule | FileCheck %s --check-prefixes=ONE,PINNED

!ptrs = tensor<64x64x!tile.ptr<f16>>
!halves = tensor<64x64xf16>
!floats = tensor<64x64xf32>

// The product stays in flight, and the slot of the one before it is released.
// HOPPER-LABEL: "product"
// HOPPER: %[[READY:.*]] = wave.ready
// HOPPER: %[[LAST:.*]]:2 = scf.for {{.*}} iter_args(%[[BEFORE:[a-z0-9]+]] = %[[READY]], %[[HELD:[a-z0-9]+]] =
// HOPPER: %[[SLOT:.*]] = wave.get %[[CHANNEL:[0-9]+]]
// HOPPER: %[[NOW:.*]] = wave.mma warp_group {{.*}}, %[[BEFORE]] {carried}
// HOPPER-NEXT: wave.await after %[[BEFORE]] {{.*}} {pending = 1 : i32}
// HOPPER: wave.release %[[CHANNEL]][%[[HELD]]] if
// HOPPER-NEXT: scf.yield %[[NOW]], %[[SLOT]]
// HOPPER: wave.await for %[[LAST]]#0
// HOPPER-NOT: pending
// HOPPER: wave.release %[[CHANNEL]][%[[LAST]]#1] if
//
// RING-LABEL: "product"
// RING: wave.alloc 3
// RING-COUNT-2: wave.commit
// RING: scf.for
// RING-NEXT: wave.await after {{.*}} {pending = 1 : i32}
// RING-NEXT: wave.barrier
// RING: wave.copy by
// RING: wave.mma
//
// The chip counts instructions, of which each thread needs two for a tile.
// DIRECT-LABEL: "product"
// DIRECT: wave.alloc 3
// DIRECT-COUNT-2: wave.commit
// DIRECT: scf.for
// DIRECT-NEXT: wave.await after {{.*}} {pending = 2 : i32}
// DIRECT: wave.copy by
// DIRECT: wave.mma
//
// EARLY-LABEL: "product"
// EARLY: tile.load
// EARLY: scf.for
// EARLY: wave.barrier
// EARLY-NEXT: wave.write
// EARLY-NEXT: tile.load
// DELAY-NEXT: %[[REST:.*]] = wave.mma {{.*}} {steps = array<i32: 4, 8>}
// EARLY-NEXT: wave.barrier
// DELAY-NEXT: wave.mma {{.*}}, %[[REST]] {steps = array<i32: 0, 4>}
// DELAY-COUNT-2: wave.read
// DELAY-NEXT: scf.yield
// DELAY: wave.mma {{.*}} {steps = array<i32: 4, 8>}
// WHOLE-NEXT: wave.mma
// WHOLE-NOT: steps =
// EARLY: tile.store
//
// ONE-LABEL: "product"
// HINT: wave.copy by
// PINNED-NOT: wave.copy
// PINNED-NOT: tile.load
// ONE: scf.for
// PINNED: tile.load
// ONE: wave.mma
tile.kernel "product" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] {wave.compact} : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// HOPPER-LABEL: "a_product_that_is_used_at_once_is_not_carried"
// HOPPER: %[[NOW:.*]] = wave.mma warp_group {{[^{]*$}}
// HOPPER-NEXT: wave.await for %[[NOW]] {{[^{]*$}}
// HOPPER-NEXT: wave.release
// HOPPER-NEXT: arith.mulf
// A direct copy needs a view that is known to be compact.
// DIRECT-LABEL: "a_product_that_is_used_at_once_is_not_carried"
// DIRECT-NOT: wave.copy
// DIRECT: tile.store
// EARLY-LABEL: "a_product_that_is_used_at_once_is_not_carried"
// EARLY-NOT: steps =
// EARLY: tile.store
tile.kernel "a_product_that_is_used_at_once_is_not_carried" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %product = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    %next = arith.mulf %product, %product : !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// HOPPER-LABEL: "an_invariant_operand_outlives_its_loop"
// HOPPER: %[[OPERAND:.*]] = wave.convert %{{.*}} : tensor<64x64xf16> ->
// HOPPER: scf.for
// HOPPER: wave.mma warp_group [{{.*}}] %[[OPERAND]],
// HOPPER: wave.keep %[[OPERAND]]
tile.kernel "an_invariant_operand_outlives_its_loop" divisors [16, 16, 1] {
^bb0(%base: !tile.ptr<f16>, %n: i32, %h: f16):
  %p = tile.splat %base : !tile.ptr<f16> -> !ptrs
  %c0 = arith.constant 0 : i32
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %c64 = arith.constant 64 : i32
  %lhs = tile.splat %h : f16 -> !halves
  scf.for %k = %c0 to %n step %c64 : i32 {
    %x = tile.load %p : !ptrs -> !halves
    %product = tile.dot ieee %lhs, %x, %zeros : !halves, !halves -> !floats
    %result = tile.fp_cast %product : !floats -> !halves
    tile.store %p, %result : !ptrs, !halves
  }
}

// RING-LABEL: "a_load_under_a_branch_takes_a_ring"
// RING-COUNT-2: wave.commit
// RING: scf.for
// RING-NEXT: wave.await after
// RING: arith.cmpi ne, %{{.*}}, %arg3
// RING: wave.copy by
// RING: wave.commit
// RING: scf.if
// RING-NOT: tile.load
// RING: wave.mma
tile.kernel "a_load_under_a_branch_takes_a_ring" divisors [16, 16, 16, 16] {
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

// RING-LABEL: "a_load_under_a_branch_passes_no_store"
// RING-NOT: wave.copy
// RING: scf.if
// RING: tile.load
// RING: tile.store
tile.kernel "a_load_under_a_branch_passes_no_store" divisors [16, 16, 16, 16] {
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
    %place = tile.addptr %q, %k : !tile.ptr<f16>, i32
    %to = tile.view %place strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %result = tile.fp_cast %next : !floats -> !halves
    tile.store %to, %result : !ptrs, !halves
    scf.yield %next : !floats
  }
}

// RING-LABEL: "a_streamed_load_passes_a_store_unless_one_stage_is_asked_for"
// RING: wave.copy by
// RING: scf.for
// ONE-LABEL: "a_streamed_load_passes_a_store_unless_one_stage_is_asked_for"
// That is the copy of the loop for arguments that overlap.
// ONE: scf.for
// ONE: } else {
// ONE-NEXT: scf.for
// ONE: tile.load
// ONE: tile.store
// ONE: tile.apart
tile.kernel "a_streamed_load_passes_a_store_unless_one_stage_is_asked_for" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    %place = tile.addptr %q, %k : !tile.ptr<f16>, i32
    %to = tile.view %place strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %result = tile.fp_cast %next : !floats -> !halves
    tile.store %to, %result : !ptrs, !halves
    scf.yield %next : !floats
  }
}

// RING-LABEL: "a_loop_may_ask_for_one_stage_itself"
// RING-NOT: {{tile.load|wave.copy}}
// RING: scf.for
// RING: tile.load
// HOPPER-LABEL: "a_loop_may_ask_for_one_stage_itself"
// HOPPER-NOT: wave.roles
// HOPPER: tile.store
tile.kernel "a_loop_may_ask_for_one_stage_itself" divisors [16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    // No check before the loop can bound this.
    %scattered = arith.xori %k, %n : i32
    %place = tile.addptr %q, %scattered : !tile.ptr<f16>, i32
    %to = tile.view %place strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %result = tile.fp_cast %next : !floats -> !halves
    tile.store %to, %result : !ptrs, !halves
    scf.yield %next : !floats
  } {tile.stages = 1 : i32}
}

// RING-LABEL: "a_volatile_load_never_starts_early"
// RING-NOT: {{tile.load|wave.copy}}
// RING: scf.for
// RING: tile.load
tile.kernel "a_volatile_load_never_starts_early" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %stride: i64):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from {isVolatile} : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// HOPPER-LABEL: "a_loop_of_two_steps_has_no_producer"
// HOPPER-NOT: wave.roles
// HOPPER: wave.copy by
// HOPPER: tile.store
tile.kernel "a_loop_of_two_steps_has_no_producer" divisors [16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c128 = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %c128 step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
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
