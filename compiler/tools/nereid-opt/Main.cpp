// Runs passes on MLIR text: `nereid-opt --target=sm_90a --assign-layouts kernel.mlir`.
#include "compiler/pipeline/Pipeline.h"
#include "dialects/wave/Wave.h"

#include <llvm/Support/CommandLine.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

using namespace nereid;
namespace cl = llvm::cl;

int main(int argc, char **argv) {
  cl::opt<std::string> target("target", cl::desc("The chip"), cl::init("sm_90a"));
  cl::opt<unsigned> waves("num-warps", cl::desc("Waves in a program"), cl::init(4));
  cl::opt<unsigned> stages("num-stages", cl::desc("Pipeline stages"));
  cl::opt<bool> pinned("pin-schedule", cl::desc("Take those two as they are"));
  cl::opt<bool> dependent("launch-pdl", cl::desc("Let the launch overlap the one before it"));
  cl::opt<bool> plain("plain", cl::desc("Add no launch guards"));
  cl::opt<bool> exact("no-reassociate", cl::desc("Keep the rounding of floats"));
  cl::opt<bool> remarks("remarks", cl::desc("Print the remarks after the IR"));

  Job job;
  registerPasses(job);
  mlir::DialectRegistry registry;
  registry.insert<tile::TileDialect, wave::WaveDialect, mlir::arith::ArithDialect,
                  mlir::scf::SCFDialect>();
  // The kernels of a file share one list of remarks.
  llvm::SmallVector<char *> words(argv, argv + argc);
  std::string serial = "--mlir-disable-threading";
  words.insert(words.begin() + 1, serial.data());
  auto [input, output] =
      mlir::registerAndParseCLIOptions(argc + 1, words.data(), "Nereid's passes\n", registry);
  Result<const Target *> chip = findTarget(target.getValue());
  if (!chip) {
    llvm::errs() << "error: " << chip.error().message() << "\n";
    return 1;
  }
  job.options = {.target = *chip,
                 .numWarps = waves,
                 .numStages = stages,
                 .speculate = !plain,
                 .reassociate = !exact,
                 .dependent = dependent,
                 .pinned = pinned};
  mlir::LogicalResult result = mlir::MlirOptMain(argc, argv, input, output, registry);
  if (remarks)
    for (const Remark &remark : job.remarks.all)
      llvm::outs() << "// remark at line " << remark.line << ": " << remark.message << "\n";
  return mlir::asMainReturnCode(result);
}
