#include "compiler/codegen/LineTable.h"

#include "compiler/analysis/Remarks.h"

#include <llvm/IR/Module.h>

namespace nereid::codegen {
namespace {

/// The name is quoted in assembly text, where ptxas takes only plain ASCII.
llvm::DIFile *fileOf(llvm::DIBuilder &builder, llvm::StringRef name) {
  std::string plain = name.str();
  for (char &c : plain)
    if (!llvm::isPrint(c) || c == '"' || c == '\\')
      c = '_';
  return builder.createFile(plain, "");
}

} // namespace

LineTable::LineTable(llvm::Function &function, mlir::Location where,
                     llvm::DICompileUnit::DebugEmissionKind kind)
    : builder(*function.getParent()) {
  llvm::Module &module = *function.getParent();
  if (!module.getModuleFlag("Debug Info Version"))
    module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  mlir::FileLineColLoc place = sourceLocation(where);
  llvm::DIFile *file = fileOf(builder, place ? place.getFilename().strref() : "kernel");
  unsigned line = place ? place.getLine() : 0;
  builder.createCompileUnit(llvm::dwarf::DW_LANG_Python, file, "Nereid", /*isOptimized=*/true, "",
                            0, "", kind);
  subprogram = builder.createFunction(
      file, function.getName(), "", file, line,
      builder.createSubroutineType(builder.getOrCreateTypeArray({})), line, llvm::DINode::FlagZero,
      llvm::DISubprogram::SPFlagDefinition | llvm::DISubprogram::SPFlagOptimized);
  function.setSubprogram(subprogram);
  if (place)
    scopes[place.getFilename()] = subprogram;
}

llvm::DebugLoc LineTable::translate(mlir::Location where) {
  mlir::FileLineColLoc place = sourceLocation(where);
  if (!place)
    return llvm::DILocation::get(subprogram->getContext(), subprogram->getLine(), 0, subprogram);
  llvm::DIScope *&scope = scopes[place.getFilename()];
  if (!scope)
    scope = builder.createLexicalBlockFile(subprogram, fileOf(builder, place.getFilename()));
  return llvm::DILocation::get(subprogram->getContext(), place.getLine(), place.getColumn(), scope);
}

} // namespace nereid::codegen
