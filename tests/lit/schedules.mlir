// RUN: nereid-opt %s --place-on-waves --target=sm_90a | FileCheck %s --check-prefix=HOPPER
// RUN: nereid-opt %s --place-on-waves --target=sm_90a --plain | FileCheck %s --check-prefix=PLAIN
// RUN: nereid-opt %s --assign-layouts --pipeline-loads --target=sm_80 | FileCheck %s --check-prefix=RING
// RUN: nereid-opt %s --place-on-waves --target=gfx942 | FileCheck %s --check-prefix=EARLY

!ptrs = tensor<64x64x!tile.ptr<f16>>
!halves = tensor<64x64xf16>
!floats = tensor<64x64xf32>

// HOPPER-LABEL: "product"
// HOPPER: %[[CHANNEL:.*]] = wave.channel 3
// HOPPER: producer
// HOPPER: %[[BLOCK:.*]] = wave.block_id
// HOPPER: scf.for %{{.*}} = %[[BLOCK]]
// HOPPER: wave.put %[[CHANNEL]]
// HOPPER-NOT: wave.draw
// HOPPER: consumer
// HOPPER: wave.get %[[CHANNEL]]
// HOPPER: wave.mma "wgmma"
// HOPPER-NEXT: wave.await 1
// HOPPER: wave.release %[[CHANNEL]] if
// HOPPER: wave.await 0
// HOPPER: wave.release %[[CHANNEL]] if
// HOPPER: wave.store_bulk
// With no guard, the stride may be negative.
// PLAIN-NOT: wave.roles
// PLAIN: wave.copy_async
// PLAIN: wave.fence_proxy
// PLAIN-NOT: wave.roles
// RING-LABEL: "product"
// RING-COUNT-2: wave.copy_async
// RING: scf.for
// RING-NEXT: wave.wait_copies 1
// RING: wave.copy_async
// EARLY-LABEL: "product"
// EARLY: tile.load
// EARLY: scf.for
// EARLY: wave.barrier
// EARLY-NEXT: wave.write
// EARLY-NEXT: tile.load
// EARLY: wave.barrier
// EARLY-NEXT: wave.mma
tile.kernel "product" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %stride: i64):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// HOPPER-LABEL: "uneven_programs_are_drawn_longest_first"
// HOPPER: producer
// HOPPER: scf.while
// HOPPER: %[[MINOR:.*]] = arith.remui
// HOPPER: %[[POSITION:.*]] = arith.select %{{.*}}, %{{.*}}, %[[MINOR]]
// HOPPER: arith.subi %{{.*}}, %[[POSITION]]
// HOPPER: wave.draw
// HOPPER: wave.send %[[NUMBERS:.*]], %
// HOPPER: consumer
// HOPPER: scf.while
// HOPPER: %[[NEXT:.*]] = wave.receive %[[NUMBERS]]
// HOPPER-NEXT: scf.yield %[[NEXT]]
tile.kernel "uneven_programs_are_drawn_longest_first" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %stride: i64):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %id = tile.program_id 0
  %sum = scf.for %k = %c0 to %id step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// HOPPER-LABEL: "an_invariant_operand_outlives_its_loop"
// HOPPER: %[[OPERAND:.*]] = wave.convert %{{.*}} : tensor<64x64xf16> ->
// HOPPER: scf.for
// HOPPER: wave.mma "wgmma" [{{.*}}] %[[OPERAND]],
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

// HOPPER-LABEL: "a_fill_value_rules_out_copies"
// HOPPER-NOT: wave.put
// HOPPER-NOT: wave.copy_async
// HOPPER: tile.store
tile.kernel "a_fill_value_rules_out_copies" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %stride: i64):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %half = arith.constant 0.5 : f16
  %fill = tile.splat %half : f16 -> !halves
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from else %fill : !ptrs else !halves -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// HOPPER-LABEL: "a_written_argument_has_no_producer"
// HOPPER-NOT: wave.put
// HOPPER: tile.store
tile.kernel "a_written_argument_has_no_producer" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %stride: i64):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %p strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// HOPPER-LABEL: "a_program_that_waits_has_no_producer"
// HOPPER-NOT: wave.put
// HOPPER: tile.store
tile.kernel "a_program_that_waits_has_no_producer" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %stride: i64):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %flag = tile.ptr_cast %q : !tile.ptr<f16> -> !tile.ptr<i32>
  %ready = tile.atomic add acquire device %flag, %c0 : !tile.ptr<i32>, i32
  %sum = scf.for %k = %c0 to %ready step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%stride, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// RING-LABEL: "a_volatile_load_never_starts_early"
// RING-NOT: tile.load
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
