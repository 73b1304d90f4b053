// The memory, streams, events and graphs of a simulated device. They live on the host, and work is
// done before the call that queues it returns. Running kernels is the simulator's part.
#pragma once

#include "runtime/SimulatedKernel.h"
#include "runtime/Target.h"

#include <nereid/device.h>

namespace nereid {

/// The one simulated device of `target`, which must be a row of the target table. The first
/// call for a target gives it its `simulator`.
Device hostDevice(const Target &target, Simulator simulator = nullptr);

/// Runs `work` now, or records it if `stream`, a stream of a simulated device, is being captured.
/// So `work` must own all that it uses.
Status runOnHost(const Stream &stream, std::function<Status()> work);

/// The live `Memory` of any simulated device that `address` points into or just past; empty with a
/// null `data()` if there is none.
std::span<std::byte> findHostAllocation(const void *address);

/// The simulated device of that allocation.
std::optional<Device> findHostOwner(const void *address);

} // namespace nereid
