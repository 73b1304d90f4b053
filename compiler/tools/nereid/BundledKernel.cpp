#include "compiler/tools/nereid/BundledKernel.h"

#include "compiler/tools/nereid/GridExpression.h"
#include "compiler/tools/nereid/Text.h"
#include "runtime/bundle/BundleFormat.h"

#include <filesystem>
#include <fstream>

namespace nereid::cli {

bool isBundleFile(const std::string &path) {
  // A pipe can be read only once.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    return false;
  std::string start(kBundleMagic.size(), '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start == kBundleMagic;
}

Result<Bundle::Kernel> openBundledKernel(const CommandLine &line, const PrintHandler &onPrint) {
  const ModuleOptions &source = line.module;
  if (line.selections.front().options != Options() || !source.includeDirs.empty() ||
      !source.defines.empty() || !source.tuningFile.empty() || !source.tritonVersion.empty())
    return Error("'" + line.files.front() +
                 "' is a bundle, so no option can change how it is compiled");
  Result<Bundle> bundle = Bundle::load(line.files.front());
  if (!bundle)
    return bundle.error();
  bundle->onPrint(onPrint);
  return bundle->kernel(line.selections.front().kernel);
}

Result<std::string> launchBundledKernel(const Bundle::Kernel &kernel, Device device,
                                        std::string_view grid, std::span<const Named> values) {
  std::span<const std::string> names = kernel.parameters();
  std::vector<Argument> arguments(names.size(), Argument::unspecified());
  for (const auto &[name, value] : values) {
    auto found = std::ranges::find(names, name);
    if (found == names.end())
      return Error(concat("the kernel has no parameter '", name, "'; it has ", join(names)));
    arguments[found - names.begin()] = value;
  }
  std::string chosen;
  Result<Grid> sides = Grid();
  auto gridOf = [&](const Bundle::Variant &variant) {
    chosen = concat("\"", variant.signature(), "\" for ", variant.target());
    std::vector<Argument> known = arguments;
    for (size_t i = 0; i < known.size(); ++i)
      if (known[i].kind() == Argument::Kind::Unspecified)
        known[i] = variant.constant(names[i]);
    sides = evaluateGrid(grid, {names, known});
    return sides ? *sides : Grid(0);
  };
  if (Status status = kernel.launch(device, gridOf, std::span<const Argument>(arguments)); !status)
    return status.error();
  if (!sides)
    return sides.error();
  return chosen;
}

} // namespace nereid::cli
