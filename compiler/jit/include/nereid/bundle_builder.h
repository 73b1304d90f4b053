// Compiles kernels ahead of time into a bundle, which <nereid/bundle.h> launches with no compiler.
#pragma once

#include <nereid/nereid.h>

namespace nereid {

struct BundleContents;
namespace frontend {
struct Signature;
} // namespace frontend

/// Needs no GPU. The same entries give the same bytes, wherever their files lie.
class NEREID_API BundleBuilder {
public:
  struct Entry {
    Kernel kernel;
    /// If it leaves open the parameters that `autotune` sets, each choice that the module's tuning
    /// file has for a target becomes a variant. So does the first configuration that fits, for
    /// the launches that no choice may serve. A variant runs only where the pruner would keep it.
    std::string signature;
    std::vector<std::string> targets;
    Options options;
    bool assemble = true; ///< Puts a cubin beside the PTX, if ptxas is installed.
    /// For Nereid itself: a whole signature in place of the text, which cannot name the functions
    /// of other modules.
    std::shared_ptr<const frontend::Signature> parsed;
  };

  /// The file that `nereid-python --record` wrote. docs/record-format.md says what it gives.
  struct RecordEntry {
    std::string path;
    std::vector<std::string> targets;
    std::vector<std::string> kernels; ///< By their names in the record. Empty for all.
    ModuleOptions options;            ///< The record itself gives the release of Triton.
    bool assemble = true;
  };

  struct RecordReport {
    /// For people: where a launcher is more demanding, or a variant other, than the run suggests.
    std::vector<std::string> notes;
    std::vector<std::string> files; ///< All that were read.
  };

  struct Launchers {
    std::string header; ///< For C and C++.
    std::string source; ///< C, holding the bundle's bytes.
  };

  /// With its IR, a variant also runs on a `simulatedDevice`. Its code is the same either way.
  enum class Ir : uint8_t { Omit, Keep };

  BundleBuilder() : BundleBuilder(Ir::Omit) {}
  explicit BundleBuilder(Ir ir);
  ~BundleBuilder();

  /// Compiles in parallel, fallbacks included. A failure adds nothing.
  Status add(std::span<const Entry> entries);
  Result<RecordReport> addRecord(const RecordEntry &entry);
  /// Whether the file is a record that this version reads. It compiles nothing.
  static Status checkRecord(const std::string &path);
  /// Adds all that another bundle holds.
  Status merge(std::string_view bundle);
  /// Drops the IR of all that has been added or merged.
  void strip();

  Result<std::string> bytes() const;
  /// `name` is a C identifier, which prefixes the launchers.
  Result<Launchers> launchers(std::string_view name) const;

private:
  std::unique_ptr<BundleContents> contents;
  Ir ir;
};

} // namespace nereid
