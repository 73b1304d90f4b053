#include "compiler/tools/nereid/LayoutPicture.h"

#include "compiler/tools/nereid/CommandLine.h"
#include "compiler/tools/nereid/Text.h"

#include <bit>
#include <numeric>

namespace nereid::cli {
namespace {

constexpr size_t kMissing = std::string_view::npos;

// In pixels.
constexpr uint64_t kCell = 18;
constexpr uint64_t kMargin = 40;
constexpr uint64_t kCaption = 76;
constexpr uint64_t kMinWidth = 900;
/// A larger tile is shown by its top left corner.
constexpr uint64_t kMaxSide = 128;

std::string_view between(std::string_view text, std::string_view open, std::string_view close) {
  size_t start = text.find(open);
  if (start == kMissing)
    return {};
  text.remove_prefix(start + open.size());
  return text.substr(0, text.find(close));
}

std::vector<uint64_t> readNumbers(std::string list) {
  std::ranges::replace(list, 'x', ',');
  std::vector<uint64_t> numbers;
  for (const std::string &part : splitList(list))
    if (std::optional<uint64_t> number = parseNumber<uint64_t>(part))
      numbers.push_back(*number);
  return numbers;
}

/// Reads `%r = op ... tensor<64x32xf16, #wave.layout<lanes = [..], waves = [..]>> loc("f":7:9)`.
/// The result's type is the last on the line.
std::optional<TileLayout> readLine(std::string_view text) {
  size_t layout = text.rfind("#wave.layout<");
  size_t type = text.rfind("tensor<", layout);
  if (!trim(text).starts_with('%') || layout == kMissing || type == kMissing)
    return std::nullopt;
  std::string_view location = text.substr(type);
  return TileLayout{"",
                    std::string(between(text, " = ", " ")),
                    parseNumber<unsigned>(between(location, "\":", ":")).value_or(0),
                    readNumbers(std::string(between(text.substr(type), "<", ","))),
                    readNumbers(std::string(between(text.substr(layout), "lanes = [", "]"))),
                    readNumbers(std::string(between(text.substr(layout), "waves = [", "]")))};
}

uint64_t countElements(const TileLayout &layout) {
  return std::accumulate(layout.shape.begin(), layout.shape.end(), uint64_t{1}, std::multiplies());
}

/// The lowest-numbered holder of an element.
uint64_t holderOf(uint64_t index, std::span<const uint64_t> bases) {
  uint64_t holder = 0;
  for (size_t bit = 0; bit < bases.size(); ++bit)
    holder |= static_cast<uint64_t>((index & bases[bit]) != 0) << bit;
  return holder;
}

std::string caption(const TileLayout &layout, bool isCut) {
  std::vector<std::string> sides;
  for (uint64_t side : layout.shape)
    sides.push_back(concat(side));
  auto copies = std::ranges::count(layout.lanes, 0) + std::ranges::count(layout.waves, 0);
  size_t threadBits = layout.lanes.size() + layout.waves.size();
  return concat(R"(<text class="title" y="-58">)", escapeXml(layout.title), ": ",
                escapeXml(layout.operation), " at line ", layout.line, ", ", join(sides, " x "),
                isCut ? " (top left corner)" : "", "</text>\n", R"(<text class="note" y="-38">)",
                "The number is the lane, and the colour the wave. ", 1U << layout.waves.size(),
                " waves of ", 1U << layout.lanes.size(), " lanes; each thread holds ",
                countElements(layout) >> (threadBits - copies), " elements",
                copies == 0 ? "" : concat(", and each element has ", 1U << copies, " copies"),
                ".</text>\n");
}

/// Rows and columns as drawn. Leading dimensions are stacked, and a vector is wrapped.
std::pair<uint64_t, uint64_t> gridOf(const TileLayout &layout) {
  uint64_t columns = layout.shape.empty() ? 1 : layout.shape.back();
  if (layout.shape.size() == 1)
    columns = std::min(columns, kMaxSide / 2);
  return {countElements(layout) / columns, columns};
}

std::string drawCells(const TileLayout &layout) {
  auto [rows, columns] = gridOf(layout);
  std::string svg = caption(layout, std::max(rows, columns) > kMaxSide);
  for (uint64_t column = 0; column < std::min(columns, kMaxSide); column += 8)
    svg += concat(R"(<text y="-6" x=")", column * kCell + kCell / 2, "\">", column, "</text>\n");
  for (uint64_t row = 0; row < std::min(rows, kMaxSide); ++row) {
    uint64_t y = row * kCell, baseline = y + kCell * 2 / 3;
    if (row % 8 == 0)
      svg += concat(R"(<text x="-16" y=")", baseline, "\">",
                    layout.shape.size() == 1 ? row * columns : row, "</text>\n");
    for (uint64_t column = 0; column < std::min(columns, kMaxSide); ++column) {
      uint64_t index = row * columns + column, x = column * kCell;
      uint64_t lane = holderOf(index, layout.lanes), wave = holderOf(index, layout.waves);
      // Steps of the golden angle keep any number of hues apart.
      svg +=
          concat("<rect x=\"", x, "\" y=\"", y, "\" width=\"", kCell, "\" height=\"", kCell,
                 "\" fill=\"hsl(", (200 + wave * 137) % 360, ",65%,",
                 lane == 0                      ? 55
                 : std::popcount(lane) % 2 == 0 ? 76
                                                : 87,
                 "%)\"/><text x=\"", x + kCell / 2, "\" y=\"", baseline, "\">", lane, "</text>\n");
    }
  }
  return svg;
}

} // namespace

Result<TileLayout> findLayout(std::string_view waveText, unsigned line) {
  std::optional<TileLayout> best;
  std::vector<std::string> otherLines;
  auto rank = [](const TileLayout &layout) {
    bool isProduct = layout.operation.ends_with("dot") || layout.operation.ends_with("mma");
    return std::pair(countElements(layout), isProduct);
  };
  while (!waveText.empty()) {
    std::string_view text = waveText.substr(0, waveText.find('\n'));
    waveText.remove_prefix(std::min(text.size() + 1, waveText.size()));
    std::optional<TileLayout> layout = readLine(text);
    if (!layout)
      continue;
    if (line == 0 || layout->line == line) {
      if (!best || rank(*layout) >= rank(*best))
        best = std::move(layout);
    } else if (layout->line != 0 && std::ranges::count(otherLines, concat(layout->line)) == 0) {
      otherLines.push_back(concat(layout->line));
    }
  }
  if (best)
    return std::move(*best);
  if (otherLines.empty())
    return Error("the kernel keeps no tile in registers, so there is no layout to draw");
  return Error(concat("line ", line, " makes no tile in registers; these do: ", join(otherLines)));
}

std::string drawSvg(std::span<const TileLayout> layouts) {
  uint64_t width = kMinWidth, height = 0;
  std::string body;
  for (const TileLayout &layout : layouts) {
    auto [rows, columns] = gridOf(layout);
    body += concat("<g transform=\"translate(", kMargin, ",", height + kCaption, ")\">\n",
                   drawCells(layout), "</g>\n");
    width = std::max(width, std::min(columns, kMaxSide) * kCell + 2 * kMargin);
    height += kCaption + std::min(rows, kMaxSide) * kCell + kMargin;
  }
  return concat(R"(<svg xmlns="http://www.w3.org/2000/svg" width=")", width, "\" height=\"", height,
                R"(">
<style>
text { font: 9px sans-serif; text-anchor: middle }
.title { font-size: 15px; font-weight: bold; text-anchor: start }
.note { font-size: 12px; text-anchor: start }
</style>
<rect width="100%" height="100%" fill="white"/>
)",
                body, "</svg>\n");
}

} // namespace nereid::cli
