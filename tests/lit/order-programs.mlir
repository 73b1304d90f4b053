// RUN: nereid-opt %s --assign-layouts --order-programs --target=gfx942 | FileCheck %s
// RUN: nereid-opt %s --assign-layouts --order-programs --target=gfx90a | FileCheck %s --check-prefix=ONE-DIE

!ptrs = tensor<16x16x!tile.ptr<f32>>
!floats = tensor<16x16xf32>

// ONE-DIE-NOT: wave.plan_argument

// CHECK-LABEL: "product"
// CHECK: %[[PLACE:.*]] = tile.program_id 0
// CHECK: %[[MOVED:.*]] = arith.select %{{.*}}, %{{.*}}, %[[PLACE]]
// CHECK: tile.addptr %{{.*}}, %[[MOVED]]
tile.kernel "product" divisors [16] {
^bb0(%x: !tile.ptr<f32>):
  %id = tile.program_id 0
  %own = tile.addptr %x, %id : !tile.ptr<f32>, i32
  %all = tile.splat %own : !tile.ptr<f32> -> !ptrs
  %a = tile.load %all : !ptrs -> !floats
  %c = tile.dot ieee %a, %a, %a : !floats, !floats -> !floats
  tile.store %all, %c : !ptrs, !floats
}

// CHECK-LABEL: "programs_that_may_wait_keep_their_order"
// CHECK-NOT: wave.plan_argument
tile.kernel "programs_that_may_wait_keep_their_order" divisors [16, 16] {
^bb0(%x: !tile.ptr<f32>, %lock: !tile.ptr<i32>):
  %id = tile.program_id 0
  %old = tile.compare_swap acqrel device %lock, %id, %id : !tile.ptr<i32>, i32
  %own = tile.addptr %x, %old : !tile.ptr<f32>, i32
  %all = tile.splat %own : !tile.ptr<f32> -> !ptrs
  %a = tile.load %all : !ptrs -> !floats
  %c = tile.dot ieee %a, %a, %a : !floats, !floats -> !floats
  tile.store %all, %c : !ptrs, !floats
}
