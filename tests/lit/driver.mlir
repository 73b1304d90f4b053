// All that the scheduler decides is in the IR, so a run can stop there and resume from text.
// DEFINE: %{case} =
// DEFINE: %{options} =
// DEFINE: %{rest} = --allocate-shared --place-waits --place-barriers
// DEFINE: %{compare} = \
// DEFINE:   nereid-opt %{case} %{options} --assign-layouts --schedule %{rest} > %t.whole && \
// DEFINE:   nereid-opt %{case} %{options} --assign-layouts --schedule | nereid-opt %{options} %{rest} | diff %t.whole -
// REDEFINE: %{case} = %S/producers.mlir
// REDEFINE: %{options} = --target=sm_90a
// RUN: %{compare}
// REDEFINE: %{case} = %S/producer-control.mlir
// REDEFINE: %{options} = --launch-pdl
// RUN: %{compare}
// REDEFINE: %{case} = %S/bulk-reductions.mlir
// REDEFINE: %{options} = --target=sm_90a
// RUN: %{compare}
// REDEFINE: %{case} = %S/schedules.mlir
// REDEFINE: %{options} = --target=sm_80
// RUN: %{compare}
// REDEFINE: %{case} = %S/schedules.mlir
// REDEFINE: %{options} = --target=sm_90a
// RUN: %{compare}
// REDEFINE: %{case} = %S/schedules.mlir
// REDEFINE: %{options} = --target=gfx942
// RUN: %{compare}
// REDEFINE: %{case} = %S/schedules.mlir
// REDEFINE: %{options} = --target=gfx950 --num-stages=3
// RUN: %{compare}

// RUN: nereid-opt %s --optimize-tiles --place-on-waves --mlir-print-ir-after-all -o %t 2>&1 | FileCheck %s
// RUN: nereid-opt %s --optimize-tiles --place-on-waves --mlir-timing -o %t 2>&1 | FileCheck %s
// CHECK: simplify
// CHECK: normalize-loops
// CHECK: carry-offsets
// CHECK: unroll-short-loops
// CHECK: narrow-indices
// CHECK: fold-softmax-scale
// CHECK: fold-product-scales
// CHECK: skip-whole-masks
// CHECK: recover-views
// CHECK: carry-quotients
// CHECK: trim-padding
// CHECK: stop-at-assertions
// CHECK: assign-layouts
// CHECK: sink-sums
// CHECK: branch-selects
// CHECK: schedule
// CHECK: allocate-shared
// CHECK: place-waits
// CHECK: place-barriers
// CHECK: order-programs
// CHECK: pass-grid-sizes

// RUN: not nereid-opt %s --schedule 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: schedule must come after assign-layouts

tile.kernel "fill" divisors [16, 1] {
^bb0(%out: !tile.ptr<f32>, %value: f32):
  tile.store %out, %value : !tile.ptr<f32>, f32
}
