// Modules: where they are found, and what is known so far of their globals.
#pragma once

#include "compiler/frontend/eval/Object.h"
#include "runtime/Locks.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringMap.h>

#include <list>

namespace nereid::frontend {

struct Frame;

using ModuleSet = llvm::SmallSetVector<Module *, 4>;

/// Guards every module and all host evaluation. Kernel code takes it only to read a global. It is
/// one lock for the process because programs share the prelude and may use each other's functions.
using HostLock = std::unique_lock<Fenced<std::recursive_mutex>>;
HostLock lockHost();

/// What one top-level statement leaves behind. It runs once, or once for each target if it asks
/// about the GPU.
struct Outcome {
  const Target *target = nullptr;
  bool dependsOnTarget = false;
  Variables bindings{0};
  ModuleSet reads; ///< The modules that it looked into, at any remove.
};

struct Module {
  Module(Program *program, std::string name, std::string folder, bool isPackage,
         std::unique_ptr<SyntaxTree> tree);

  bool isPrelude() const { return program == nullptr; }
  const SourceFile *file() const { return tree ? &tree->file : nullptr; }

  Program *program;
  std::string name;
  std::string folder; ///< Holds the file, or for a package its submodules.
  bool isPackage;
  std::unique_ptr<SyntaxTree> tree; ///< Null for a package with no `__init__.py`.
  /// The top-level statements that may write each name, in order.
  llvm::StringMap<llvm::SmallVector<unsigned, 1>> writers;
  std::vector<std::list<Outcome>> outcomes;
  Frame *running = nullptr; ///< The innermost top-level statement in progress.
};

/// The built-in module of that dotted name, or null. Needs the host lock.
Module *findPreludeModule(llvm::StringRef name);

/// A main file and all that it has imported. Needs the host lock.
class Program {
public:
  Program(std::unique_ptr<SyntaxTree> tree, bool isOnDisk, SourceOptions options);

  Module &main() { return *first; }
  const SourceOptions &options() const { return settings; }
  llvm::ArrayRef<std::unique_ptr<Module>> loaded() const { return modules; }
  bool isOnDisk(const Module &module) const { return module.tree && (hasFile || &module != first); }

  /// These give null if there is no such module, and an error if it cannot be parsed.
  Result<Module *> findModule(Module &importer, llvm::StringRef path);
  Result<Module *> findSubmodule(Module &package, llvm::StringRef name);

  /// The last `-D` for `name`. With no module, only an unqualified one counts.
  const std::string *findDefine(const Module *module, llvm::StringRef name) const;
  /// A define's value as an expression, or null if it is not one.
  const Expr *parseDefine(const std::string &value);

private:
  Result<Module *> findIn(llvm::ArrayRef<std::string> folders, llvm::StringRef parent,
                          llvm::StringRef name);
  Result<Module *> load(const std::string &path, std::string name, bool isPackage);

  SourceOptions settings;
  bool hasFile;
  std::vector<std::string> roots;
  std::vector<std::unique_ptr<Module>> modules;
  Module *first; ///< Readable without the host lock.
  llvm::StringMap<Module *> byPath;
  llvm::StringMap<Module *> byQuery;
  llvm::StringMap<std::unique_ptr<SyntaxTree>> parsedDefines;
};

} // namespace nereid::frontend
