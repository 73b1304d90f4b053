// RUN: nereid-opt %s --place-on-waves --target=sm_90a | FileCheck %s
// RUN: nereid-opt %s --place-on-waves --target=sm_90a --plain | FileCheck %s --check-prefix=PLAIN

// The consumers are the first role, and the producer is the second.

!ptrs = tensor<64x64x!tile.ptr<f16>>
!halves = tensor<64x64xf16>
!floats = tensor<64x64xf32>

// CHECK-LABEL: "a_lone_thread_drives_the_copy_engine"
// CHECK: %[[CHANNEL:.*]] = wave.channel 4 fills 1 drains 4
// CHECK: wave.roles waves [4, 4] threads [128, 1]
// CHECK: wave.get %[[CHANNEL]]
// CHECK: wave.mma warp_group
// CHECK: wave.release %[[CHANNEL]]
// CHECK: wave.store_bulk
// CHECK: }, {
// CHECK: %[[BLOCK:.*]] = wave.block_id
// CHECK: scf.for %{{.*}} = %[[BLOCK]]
// CHECK: %[[SLOT:.*]] = wave.acquire %[[CHANNEL]]
// CHECK-NEXT: wave.publish %[[CHANNEL]][%[[SLOT]]] bytes 8192
// CHECK: wave.copy map 0 {{.*}} filling %[[CHANNEL]][%[[SLOT]]]
// CHECK-NOT: wave.draw
// With no guard, the stride may be negative.
// PLAIN-LABEL: "a_lone_thread_drives_the_copy_engine"
// PLAIN-NOT: wave.copy map
// PLAIN: wave.fence_proxy
// PLAIN-NOT: wave.copy map
// PLAIN: wave.copy by
// PLAIN-LABEL: "uneven_programs_are_drawn_longest_first"
tile.kernel "a_lone_thread_drives_the_copy_engine" divisors [16, 16, 16, 16] {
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

// CHECK-LABEL: "uneven_programs_are_drawn_longest_first"
// CHECK: scf.while
// CHECK: %[[NEXT:.*]] = wave.read %{{.*}} -> i32
// CHECK: scf.yield %[[NEXT]]
// CHECK: }, {
// CHECK: scf.while
// CHECK: %[[MINOR:.*]] = arith.remui
// CHECK: %[[POSITION:.*]] = arith.select %{{.*}}, %{{.*}}, %[[MINOR]]
// CHECK: arith.subi %{{.*}}, %[[POSITION]]
// CHECK: wave.draw
// CHECK: wave.write %{{.*}} : i32,
// CHECK: wave.publish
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

// CHECK-LABEL: "a_warp_group_gathers_rows"
// CHECK: %[[CHANNEL:.*]] = wave.channel {{[0-9]+}} fills 128 drains 4
// CHECK: wave.roles waves [4, 4] threads [128, 128]
// CHECK-NOT: tile.load
// CHECK: wave.get %[[CHANNEL]]
// CHECK: wave.fence_proxy
// CHECK: wave.mma warp_group
// CHECK: }, {
// CHECK: tile.load {{.*}} -> tensor<64xi32
// CHECK: %[[SLOT:.*]] = wave.acquire %[[CHANNEL]]
// CHECK: wave.copy by
// CHECK: wave.publish %[[CHANNEL]][%[[SLOT]]] copies
tile.kernel "a_warp_group_gathers_rows" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %table: !tile.ptr<i32>):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %widths = tile.splat %c64 : i32 -> tensor<64xi32>
  %list = tile.view %table strides [%one] counts [%c64] : !tile.ptr<i32> -> tensor<64x!tile.ptr<i32>>
  %ids = tile.load %list : tensor<64x!tile.ptr<i32>> -> tensor<64xi32>
  %scaled = arith.muli %ids, %widths : tensor<64xi32>
  %rows = arith.extsi %scaled : tensor<64xi32> to tensor<64xi64>
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] indexed 0 by %rows : tensor<64xi64>
        : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// CHECK-LABEL: "rows_that_cross_threads_have_no_producer"
// CHECK-NOT: wave.roles
// CHECK: tile.store
tile.kernel "rows_that_cross_threads_have_no_producer" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %table: !tile.ptr<i32>):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %widths = tile.splat %c64 : i32 -> tensor<64xi32>
  %list = tile.view %table strides [%one] counts [%c64] : !tile.ptr<i32> -> tensor<64x!tile.ptr<i32>>
  %lengths = tile.load %list : tensor<64x!tile.ptr<i32>> -> tensor<64xi32>
  %ids = tile.scan %lengths along 0 : (tensor<64xi32>) -> tensor<64xi32> {
  ^bb0(%l: i32, %r: i32):
    %s = arith.addi %l, %r : i32
    tile.yield %s : i32
  }
  %scaled = arith.muli %ids, %widths : tensor<64xi32>
  %rows = arith.extsi %scaled : tensor<64xi32> to tensor<64xi64>
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] indexed 0 by %rows : tensor<64xi64>
        : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %next = tile.dot ieee %x, %x, %acc : !halves, !halves -> !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// CHECK-LABEL: "a_scale_rides_in_the_slot_of_its_operand"
// CHECK: %[[FULL:.*]] = wave.get %[[CHANNEL:[0-9]+]]
// CHECK-NOT: tile.load
// CHECK: %[[CELL:.*]] = wave.slot %{{.*}}[%[[FULL]]] : !wave.buffer<shared, tensor<1xf32>
// CHECK: wave.read %[[CELL]]
// CHECK: }, {
// CHECK: %[[SLOT:.*]] = wave.acquire %[[CHANNEL]]
// CHECK-DAG: wave.copy map 0
// CHECK-DAG: wave.copy by {{.*}} : !tile.ptr<f32>,
// CHECK: wave.publish %[[CHANNEL]][%[[SLOT]]] copies
tile.kernel "a_scale_rides_in_the_slot_of_its_operand" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %scales: !tile.ptr<f32>):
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
    %product = tile.dot ieee %x, %x, %zeros : !halves, !halves -> !floats
    %at = tile.addptr %scales, %k : !tile.ptr<f32>, i32
    %scale = tile.load %at : !tile.ptr<f32> -> f32
    %factor = tile.splat %scale : f32 -> !floats
    %scaled = arith.mulf %product, %factor : !floats
    %next = arith.addf %acc, %scaled : !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// CHECK-LABEL: "a_scale_with_a_fill_stays_with_the_consumers"
// CHECK: wave.roles waves [4, 4] threads [128, 1]
// CHECK: tile.load {{.*}} -> f32
// CHECK: }, {
// CHECK-NOT: wave.copy by
tile.kernel "a_scale_with_a_fill_stays_with_the_consumers" divisors [16, 16, 16, 16] {
^bb0(%p: !tile.ptr<f16>, %q: !tile.ptr<f16>, %n: i32, %scales: !tile.ptr<f32>):
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %row = arith.constant 4096 : i64
  %zero = arith.constant 0.0 : f32
  %zeros = tile.splat %zero : f32 -> !floats
  %unit = arith.constant 1.0 : f32
  %given = arith.cmpi sgt, %n, %c64 : i32
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !floats : i32 {
    %base = tile.addptr %p, %k : !tile.ptr<f16>, i32
    %from = tile.view %base strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
    %x = tile.load %from : !ptrs -> !halves
    %product = tile.dot ieee %x, %x, %zeros : !halves, !halves -> !floats
    %at = tile.addptr %scales, %k : !tile.ptr<f32>, i32
    %scale = tile.load %at if %given else %unit : !tile.ptr<f32>, i1 else f32 -> f32
    %factor = tile.splat %scale : f32 -> !floats
    %scaled = arith.mulf %product, %factor : !floats
    %next = arith.addf %acc, %scaled : !floats
    scf.yield %next : !floats
  }
  %to = tile.view %q strides [%row, %one] counts [%c64, %c64] : !tile.ptr<f16> -> !ptrs
  %result = tile.fp_cast %sum : !floats -> !halves
  tile.store %to, %result : !ptrs, !halves
}

// CHECK-LABEL: "a_fill_value_rules_out_copies"
// CHECK-NOT: wave.copy
// CHECK: tile.store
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

// CHECK-LABEL: "a_written_argument_has_no_producer"
// CHECK-NOT: wave.roles
// CHECK: tile.store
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

// CHECK-LABEL: "a_program_that_waits_has_no_producer"
// CHECK-NOT: wave.roles
// CHECK: tile.store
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
