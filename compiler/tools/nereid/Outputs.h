// The files that a command writes: all of them or none, and never over what it reads.
#pragma once

#include "compiler/tools/nereid/CommandLine.h"

namespace nereid::cli {

class Outputs {
public:
  /// The line's files and its tuning file are inputs.
  explicit Outputs(const CommandLine &line);

  void protect(std::span<const std::string> paths);
  /// An empty path or `-` is the standard output.
  void add(std::string path, std::string bytes);
  bool empty() const { return files.empty(); }

  /// Refuses an output that is an input, Python source or another output, under any name.
  Status check() const;
  /// Checks, writes each file beside its place, and only then moves them all in.
  Status write() const;

private:
  std::vector<std::string> inputs;
  std::vector<Pair> files; ///< Paths and contents.
};

/// The one that `--tuning` or the environment names, or nothing.
std::string tuningFileOf(const CommandLine &line);

} // namespace nereid::cli
