// Compiles kernels ahead of time into a bundle, which <nereid/bundle.h> launches with no compiler.
#pragma once

#include <nereid/nereid.h>

namespace nereid {

struct BundleContents;
namespace frontend {
struct Signature;
} // namespace frontend

/// Needs no GPU. The same entries give the same bytes.
class NEREID_API BundleBuilder {
public:
  struct Entry {
    Kernel kernel;
    /// If it stops before the parameters that `autotune` sets, each choice that the module's tuning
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

  struct Launchers {
    std::string header; ///< For C and C++.
    std::string source; ///< C, holding the bundle's bytes.
  };

  BundleBuilder();
  ~BundleBuilder();

  /// Compiles in parallel, fallbacks included. A failure adds nothing.
  Status add(std::span<const Entry> entries);
  /// Adds all that another bundle holds.
  Status merge(std::string_view bundle);

  Result<std::string> bytes() const;
  /// `name` is a C identifier, which prefixes the launchers.
  Result<Launchers> launchers(std::string_view name) const;

private:
  std::unique_ptr<BundleContents> contents;
};

} // namespace nereid
