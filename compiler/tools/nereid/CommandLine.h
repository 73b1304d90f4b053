// The words of a command, read and checked.
#pragma once

#include <nereid/nereid.h>

namespace nereid::cli {

/// One `-s`, with the `-n` and the options that belong to it.
struct Selection {
  std::string kernel;
  std::optional<std::string> signature;
  Options options;
};

using Pair = std::pair<std::string, std::string>;

/// Of `mask` and `attention`.
struct VariantOptions {
  using Sides = std::array<unsigned, 2>;

  Sides lengths{2048, 2048};
  Sides block{128, 128};
  unsigned batch = 0, head = 0;

  ScalarType type = ScalarType::BF16;
  std::optional<ScalarType> cacheType;
  std::vector<Sides> headSizes;
  std::vector<std::vector<unsigned>> gradients; ///< Paths among the extras.
  unsigned pageSize = 0;
  bool withBackward = false, withServing = false, withOnePass = false, isPacked = false;
};

struct CommandLine {
  std::string command;
  std::vector<std::string> files;
  std::vector<Selection> selections{1};
  std::vector<std::string> targets;
  ModuleOptions module;

  std::string emit = "asm";
  std::string record; ///< Of `--from`. It is also the one of `files`.
  std::string output, depfile, header, source, bundleName;
  bool ptxOnly = false, withIr = false, strip = false;

  std::string grid;
  std::vector<Pair> values; ///< `NAME=VALUE`.
  std::vector<Pair> saves;
  unsigned seed = 0;
  std::optional<double> relativeTolerance, absoluteTolerance;
  bool strict = false;

  bool json = false;
  std::string svg;
  unsigned layoutLine = 0;

  VariantOptions variant;
  std::vector<size_t> valueOwners; ///< For each value, the file that it follows.

  bool wantsHelp = false;
};

/// A failure is wrong usage.
Result<CommandLine> parseCommandLine(std::span<const std::string> words);

/// Of one command, or of all if there is no such command.
std::string usage(std::string_view command);

/// Splits at the commas that are outside brackets and quotes, and trims each part.
std::vector<std::string> splitList(std::string_view text);

} // namespace nereid::cli
