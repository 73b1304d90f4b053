// Attention from kernels that were compiled ahead of time. The bundle is an ordinary one, and its
// constants tell which hooks the variant has and how the scores were cut up.
#include "runtime/Compatibility.h"
#include "runtime/ReadFile.h"
#include "runtime/attention/Engine.h"
#include "runtime/bundle/BundleFormat.h"

#include <nereid/bundle.h>

#include <algorithm>

namespace nereid::attention {
namespace {

const BundleRequirement *requirementOf(const BundleKernel &kernel, const BundleVariant &variant,
                                       std::string_view parameter) {
  auto found = std::ranges::find(kernel.parameters, parameter);
  return found == kernel.parameters.end()
             ? nullptr
             : &variant.requirements[found - kernel.parameters.begin()];
}

class BundleEngine final : public Engine {
public:
  BundleEngine(Bundle bundle, BundleContents contents)
      : bundle(std::move(bundle)), contents(std::move(contents)) {}

  /// Some kernels are compiled without a kind of hook, which another then applies.
  bool findHooks() {
    const BundleRequirement *all = nullptr, *extras = nullptr;
    auto kindsIn = [](const BundleRequirement &row) {
      return std::ranges::count_if(row.elements, [](auto &kind) { return !kind.elements.empty(); });
    };
    for (const BundleKernel &kernel : contents.kernels)
      for (const BundleVariant &variant : kernel.variants) {
        const BundleRequirement *own = requirementOf(kernel, variant, "HOOKS");
        const BundleRequirement *values = requirementOf(kernel, variant, "extras");
        if (own && values && (!all || kindsIn(*own) > kindsIn(*all)))
          std::tie(all, extras) = std::pair(own, values);
      }
    if (!all || all->elements.size() <= Output || all->elements.size() > kHooks)
      return false;
    parts = extras->elements.size();
    std::vector<Argument> kinds;
    for (const BundleRequirement &kind : all->elements) {
      if (!kind.elements.empty() && kind.elements.size() != parts)
        return false;
      std::vector<Argument> functions;
      functions.reserve(parts);
      for (const BundleRequirement &function : kind.elements)
        functions.push_back(function.constant.get());
      kinds.push_back(tuples.make(std::move(functions)));
    }
    hooks = tuples.make(std::move(kinds));
    return true;
  }

  Status run(const Stream &stream, std::span<const Launch> launches,
             std::span<const std::span<std::byte>>, std::span<const void *const>) const override {
    for (const Launch &launch : launches) {
      Result<Bundle::Kernel> kernel = bundle.kernel(launch.kernel);
      if (!kernel)
        return kernel.error();
      if (Status status = kernel->launch(stream, launch.grid, std::span(launch.arguments)); !status)
        return status;
    }
    return {};
  }

  bool holds(std::string_view kernel) const override {
    return std::ranges::count(contents.kernels, kernel, &BundleKernel::name) != 0;
  }

  Tiling builtTiling(Tiled tiled, const Target &target, HeadSizes sizes,
                     const Tiling &wanted) const override {
    auto kernel = std::ranges::find(contents.kernels, nameOf(tiled), &BundleKernel::name);
    if (kernel == contents.kernels.end())
      return {};
    Tiling nearest;
    unsigned least = ~0U;
    for (const BundleVariant &variant : kernel->variants) {
      auto constant = [&](std::string_view name) {
        const BundleRequirement *found = requirementOf(*kernel, variant, name);
        return found ? static_cast<unsigned>(found->constant.bits) : 0;
      };
      // A chip gets a row without a suffix only if it cannot run the code of the row with one.
      std::string_view built = variant.image->target;
      if (built.ends_with('a') && built != target.name)
        continue;
      unsigned distance = targetDistance(built, target.name).value_or(~0U);
      bool isWanted = constant("BM") == wanted.queries && constant("BN") == wanted.keys;
      if ((distance < least || (distance == least && distance != ~0U && isWanted)) &&
          constant("D") == sizes.key && constant("DV") == sizes.value) {
        least = distance;
        nearest = {constant("BM"), constant("BN")};
      }
    }
    return nearest;
  }

private:
  Bundle bundle;
  BundleContents contents;
};

} // namespace

Result<Attention> Attention::parse(std::string_view bytes) {
  Result<BundleContents> contents = readBundle(bytes);
  Result<Bundle> bundle = contents ? Bundle::parse(bytes) : contents.error();
  if (!bundle)
    return bundle.error();
  auto engine = std::make_shared<BundleEngine>(std::move(*bundle), std::move(*contents));
  if (!engine->findHooks())
    return Error("the bundle holds no attention variant");
  return Attention(std::move(engine));
}

Result<Attention> Attention::load(const std::string &path) {
  Result<std::string> bytes = readFile(path);
  if (!bytes)
    return bytes.error();
  Result<Attention> attention = parse(*bytes);
  return attention ? attention : Error(path + ": " + attention.error().message());
}

} // namespace nereid::attention
