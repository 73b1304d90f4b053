// Draws which lane of which wave holds each element of a tile.
#pragma once

#include <nereid/error.h>

#include <cstdint>
#include <span>
#include <vector>

namespace nereid::cli {

struct TileLayout {
  std::string title;
  std::string operation; ///< What makes the tile.
  unsigned line = 0;
  std::vector<uint64_t> shape;
  /// What each bit of the lane's or wave's number adds to the row-major index: a power of two, or 0
  /// if the bit only selects a copy. The index's other bits count registers.
  std::vector<uint64_t> lanes, waves;
};

/// The largest tile that the `wave` text makes at a source line, or anywhere if `line` is 0. A
/// matrix product wins a tie, and then the tile that is made last.
Result<TileLayout> findLayout(std::string_view waveText, unsigned line);

std::string drawSvg(std::span<const TileLayout> layouts);

} // namespace nereid::cli
