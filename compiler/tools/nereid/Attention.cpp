// `nereid mask` and `nereid attention`.
#include "compiler/tools/nereid/Commands.h"
#include "compiler/tools/nereid/Text.h"
#include "compiler/tools/nereid/Workload.h"

#include <nereid/attention_variant.h>

namespace nereid::cli {
namespace {

using namespace nereid::attention;

constexpr int64_t kMostBlocks = 1 << 20;

/// Loads the line's files and their extras, hands them to `use`, and writes the outputs it adds.
Status
withVariant(const CommandLine &line, Device device,
            FunctionRef<Status(const Attention &, std::span<const Argument>, Outputs &)> use) {
  std::vector<Module> parts;
  for (const std::string &path : line.files) {
    Result<Module> module = Module::load(path, terminalOptions(line));
    if (!module)
      return module.error();
    parts.push_back(std::move(*module));
  }
  Result<Attention> variant = compose(parts);
  if (!variant)
    return variant.error();
  Outputs outputs(line);
  auto finish = [&](std::span<const Argument> extras) {
    Status status = use(*variant, extras, outputs);
    for (const Module &part : parts)
      outputs.protect(part.files());
    return status ? outputs.write() : status;
  };
  if (parts.empty())
    return finish({});

  Result<Workload> values = Workload::create(line, line.module);
  Result<Workload::Instance> instance =
      values ? Workload::Instance::create(*values, device) : values.error();
  if (!instance)
    return instance.error();
  std::vector<Argument> extras(parts.size(), Argument::tuple({}));
  for (size_t i = 0; i < line.valueOwners.size(); ++i) {
    const auto &[name, value] = instance->arguments()[i];
    if (name != "extra" || value.kind() != Argument::Kind::Tuple)
      return Error(concat("a file takes one value, such as extra=(256,), not ", name, "=",
                          line.values[i].second));
    extras[line.valueOwners[i]] = value;
  }
  outputs.protect(values->files());
  return finish(extras);
}

/// One head's blocks, row by row.
struct BlockMap {
  std::span<const uint8_t> states;
  size_t columns;

  std::string legend(BlockState state) const {
    constexpr std::string_view kNames[] = {"skipped", "masked", "whole"};
    return concat(std::ranges::count(states, static_cast<uint8_t>(state)), " ",
                  kNames[static_cast<size_t>(state)]);
  }
};

constexpr BlockState kStates[] = {BlockState::Whole, BlockState::Masked, BlockState::Skipped};

std::string drawText(const BlockMap &map) {
  constexpr std::string_view kMarks = ".+#";
  std::string text;
  for (size_t i = 0; i < map.states.size(); ++i)
    text += {kMarks[map.states[i]], (i + 1) % map.columns == 0 ? '\n' : ' '};
  for (BlockState state : kStates)
    text += concat(state == kStates[0] ? "\n" : "   ", kMarks.substr(static_cast<size_t>(state), 1),
                   " ", map.legend(state));
  return text + "\n";
}

std::string drawSvg(const BlockMap &map, const std::string &title) {
  constexpr std::string_view kColours[] = {"#eceff1", "#f2a541", "#1f5f8b"};
  constexpr size_t kMargin = 32, kSide = 512, kLegendStep = 160;
  size_t rows = map.states.size() / map.columns;
  size_t cell = std::clamp<size_t>(kSide / std::max(rows, map.columns), 3, kMargin);
  size_t width = std::max(map.columns * cell, kSide) + 2 * kMargin, bottom = kMargin + rows * cell;
  auto square = [&](size_t x, size_t y, size_t side, size_t state) {
    return concat("<rect x='", x, "' y='", y, "' width='", side, "' height='", side, "' fill='",
                  kColours[state], "'/>\n");
  };
  auto label = [](size_t x, size_t y, const std::string &text) {
    return concat("<text x='", x, "' y='", y, "'>", escapeXml(text), "</text>\n");
  };
  std::string svg = concat("<svg xmlns='http://www.w3.org/2000/svg' width='", width, "' height='",
                           bottom + 2 * kMargin, "' font-family='sans-serif' font-size='13'>\n",
                           "<rect width='100%' height='100%' fill='white'/>\n",
                           label(kMargin, kMargin - 12, title));
  for (size_t i = 0; i < map.states.size(); ++i)
    svg += square(kMargin + i % map.columns * cell, kMargin + i / map.columns * cell, cell - 1,
                  map.states[i]);
  size_t x = kMargin;
  for (BlockState state : kStates) {
    svg += square(x, bottom + 16, 14, static_cast<size_t>(state));
    svg += label(x + 20, bottom + 28, map.legend(state));
    x += kLegendStep;
  }
  return svg + "</svg>\n";
}

Status drawMask(const CommandLine &line, Device device, const Attention &variant,
                std::span<const Argument> extras, Outputs &outputs) {
  const VariantOptions &options = line.variant;
  auto [queries, keys] = options.lengths;
  auto [height, width] = options.block;
  Tensor::Sides shape{options.batch + 1, options.head + 1, cdiv(queries, height),
                      cdiv(keys, width)};
  int64_t count = 1;
  for (int64_t side : shape)
    if ((count *= side) > kMostBlocks)
      return Error(concat("that is more than ", kMostBlocks, " blocks; give a larger --block"));
  auto blocks = Buffer<uint8_t>::copyOf(device, std::vector<uint8_t>(count));
  if (!blocks)
    return blocks.error();
  Status status = variant.run(
      device, Survey{Tensor::dense(*blocks, shape), queries, keys, extras, {height, width}});
  Result<std::vector<uint8_t>> states = status ? blocks->read() : status.error();
  if (!states)
    return states.error();
  BlockMap map{std::span(*states).last(shape[2] * shape[3]), static_cast<size_t>(shape[3])};
  std::string title = concat(queries, " queries down, ", keys, " keys across, in blocks of ",
                             height, " by ", width);
  outputs.add("", concat(title, "\n\n", drawText(map)));
  if (!line.svg.empty())
    outputs.add(line.svg, drawSvg(map, title));
  return {};
}

/// Tasks whose sizes stand for any. Their pointers are never read.
std::vector<Task> examplesFor(const VariantOptions &options, VariantOptions::Sides headSizes,
                              bool hasSoftmax, std::span<const Argument> extras) {
  constexpr int64_t kSize = 16;
  alignas(256) static int32_t somewhere = 0;
  auto tensor = [](ScalarType type, int64_t positions, int64_t channels) {
    return Tensor::dense(&somewhere, type, {1, kSize, positions, channels});
  };
  auto [size, valueSize] = headSizes;
  ScalarType type = options.type, stored = options.cacheType.value_or(type);
  Tensor q = tensor(type, kSize, size),
         out = tensor(sizeOf(type) == 1 ? ScalarType::BF16 : type, kSize, valueSize);
  Operands plain{q,     tensor(stored, kSize, size), tensor(stored, kSize, valueSize), out, {}, {},
                 extras};
  Operands withSums = plain;
  if (hasSoftmax)
    withSums.logSumExp = tensor(ScalarType::F32, kSize, 1);
  std::optional<Packing> packing;
  if (options.isPacked)
    packing = {&somewhere, &somewhere, 1, kSize, kSize};

  std::vector<Task> tasks{Forward{plain, packing}};
  if (options.withBackward) {
    tasks.emplace_back(Forward{withSums, packing});
    Backward backward{withSums, packing, out, q, plain.k, plain.v};
    for (const std::vector<unsigned> &path : options.gradients)
      backward.dExtras.push_back({path, &somewhere, kSize});
    tasks.emplace_back(backward);
    backward.deterministic = false;
    if (options.withOnePass)
      tasks.emplace_back(std::move(backward));
  }
  if (options.pageSize != 0) {
    plain.k = tensor(stored, options.pageSize, size);
    plain.v = tensor(stored, options.pageSize, valueSize);
    auto integers = [](int64_t rows, int64_t columns) {
      return Tensor::dense(&somewhere, ScalarType::I32, {rows, columns, 1, 1});
    };
    tasks.emplace_back(Decode{plain, integers(1, kSize), integers(1, 1)});
    if (options.withServing)
      tasks.emplace_back(Serve{plain, integers(1, kSize), integers(1, 1), integers(2, 1)});
  }
  return tasks;
}

} // namespace

Status mask(const CommandLine &line) {
  Result<Device> device =
      simulatedDevice(line.targets.empty() ? targetNames()[0] : line.targets[0]);
  if (!device)
    return device.error();
  return withVariant(
      line, *device,
      [&](const Attention &variant, std::span<const Argument> extras, Outputs &outputs) {
        return drawMask(line, *device, variant, extras, outputs);
      });
}

Status bundleAttention(const CommandLine &line) {
  if (line.variant.withServing && line.variant.pageSize == 0)
    return Error("--serve needs --page-size");
  if (sizeOf(line.variant.type) == 1 && (line.variant.withBackward || line.variant.pageSize != 0))
    return Error("fp8 queries have only a forward pass, so leave out --backward, --gradient, "
                 "--unordered and --page-size; for an fp8 cache, give --kv-dtype");
  Result<Device> device = simulatedDevice(line.targets[0]);
  if (!device)
    return device.error();
  return withVariant(
      line, *device,
      [&](const Attention &variant, std::span<const Argument> extras, Outputs &outputs) -> Status {
        std::vector<Task> examples;
        for (VariantOptions::Sides sizes : line.variant.headSizes)
          std::ranges::move(examplesFor(line.variant, sizes, variant.hasSoftmax(), extras),
                            std::back_inserter(examples));
        BundleBuilder builder(line.withIr ? BundleBuilder::Ir::Keep : BundleBuilder::Ir::Omit);
        Status status = makeBundle(builder, variant, examples, line.targets, !line.ptxOnly);
        Result<std::string> bytes = status ? builder.bytes() : status.error();
        if (!bytes)
          return bytes.error();
        outputs.add(line.output, std::move(*bytes));
        return {};
      });
}

} // namespace nereid::cli
