// Stand-ins for libcuda and libamdhip64. They keep the rules that the vendors document, read the
// real PTX, cubins and code objects, and give memory from the host. They run no kernel.
//
// From outside a process:
//   NEREID_STANDIN_DEVICES  the chips, such as `sm_90,gfx942:xnack-`; each library takes its own
//   NEREID_STANDIN_TRACE    a file to which each launch, and each wait for an event, adds a line
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace standin {

struct Parameter {
  uint32_t offset = 0;
  uint32_t bytes = 0;
  bool isPointer = false; ///< Only an AMD code object says.
};

/// An entry point, as its code declares it.
struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t maxThreads = 1024;
  uint32_t requiredThreads = 0;
  uint32_t fixedSharedBytes = 0;
  uint32_t waveSize = 32;
  uint32_t registers = 0;
  uint32_t scratchBytes = 0;
  bool isMachineCode = false;
};

struct Launch {
  const Kernel *kernel = nullptr; ///< Lives as long as its module.
  int device = 0;
  std::array<uint32_t, 3> grid{};
  uint32_t threads = 0;
  uint32_t dynamicSharedBytes = 0;
  void *stream = nullptr;
  bool isCooperative = false;
  bool mayOverlap = false;                ///< Programmatic stream serialization is allowed.
  std::array<uint8_t, 4096> parameters{}; ///< Laid out as the kernel declares.
};

/// What the stand-in's `cuTensorMapEncodeTiled` puts in the opaque 128 bytes.
struct TensorMap {
  uint64_t base;
  uint64_t flags; ///< Has bit 21 if the tensor spans 128 KiB, as drivers up to 13.1 do.
  uint64_t extents[5];
  uint64_t strides[4];
  uint16_t box[5];
  uint8_t rank;
  uint8_t elementBytes;
  uint8_t swizzleBytes;
  uint16_t promotionBytes;
};

/// What a test in the same process can see and change, while no other thread is calling in.
struct Control {
  /// The next call to the function with this symbol gives `failureCode` and does nothing.
  std::string failing;
  int failureCode = 0;
  /// Plays the kernel's part.
  std::function<void(const Launch &)> onLaunch;

  int version = 0;
  Launch last;
  uint64_t launches = 0;
  uint64_t moduleLoads = 0;
  int64_t liveObjects = 0; ///< Allocations, streams, events, graphs and modules.
  int activeContexts = 0;
  /// What a card would show only as a crash or a wrong result: code that was unloaded while a
  /// launch or a graph still needed it, program ids that wrap, and a cooperative launch that a
  /// capture missed.
  uint64_t accidents = 0;
};

} // namespace standin

extern "C" __attribute__((visibility("default"))) standin::Control *standinControl();
