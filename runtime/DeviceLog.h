// Turns the records of `device_print` and `device_assert` into text.
#pragma once

#include "runtime/KernelImage.h"

#include <nereid/device.h>

#include <span>

namespace nereid {

/// How many records a launch keeps. The text says how many more there were.
constexpr uint32_t kDeviceLogCapacity = 1U << 16;

constexpr size_t deviceLogBytes(uint32_t capacity) {
  return sizeof(DeviceLogHeader) + capacity * sizeof(DeviceLogRecord);
}

/// What a failed assertion does, once it is in the log.
enum class FailedAssertion : uint8_t {
  Stops, ///< Its program ends. The context survives, so the launch must be waited for to tell.
  Traps, ///< The GPU's context ends, which every later call of the host's will notice.
};

/// Empties the log at `memory`, which has `deviceLogBytes(capacity)` bytes aligned to 8.
void resetDeviceLog(void *memory, uint32_t capacity,
                    FailedAssertion onFailure = FailedAssertion::Stops);

/// Reads the log of a finished launch. Printed lines go to `onPrint`, if it is set, in one call,
/// ordered by program, statement and element. A failed assertion gives an error at its source line.
Status reportDeviceLog(std::span<const DeviceMessage> messages, const void *memory,
                       uint32_t capacity, const PrintHandler &onPrint);

} // namespace nereid
