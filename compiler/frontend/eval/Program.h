// Modules: where they are found, and the state that running them leaves.
#pragma once

#include "compiler/frontend/eval/Object.h"
#include "runtime/Locks.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/StringSaver.h>

#include <atomic>
#include <map>

namespace nereid::frontend {

using ModuleSet = llvm::SmallSetVector<Module *, 4>;

/// Guards every module and all host evaluation. Kernel code takes it only to read a global. It is
/// one lock for the process because programs share the prelude and may use each other's functions.
using HostLock = std::unique_lock<Fenced<std::recursive_mutex>>;
HostLock lockHost();

/// The globals of a module.
struct Namespace {
  Variables globals{0};
  /// Unknown, if code that was not run may have defined more names. Otherwise null.
  Object others;
  bool isStarted = false;
  bool isRunning = false;
  size_t importedAt = SIZE_MAX;  ///< As `Import::moment`.
  std::optional<Failure> raised; ///< Python would not get to its end.
  ModuleSet reads;               ///< The modules that its statements looked into.
};

/// What running host code has done so far, on a machine with one kind of GPU.
struct World {
  /// A variable that was assigned from outside its module.
  struct Change {
    const Namespace *space;
    llvm::StringRef name;
    Object before;
  };

  ~World();

  /// For a built-in module, which all worlds share, only what has been assigned over it.
  std::map<const Module *, Namespace> spaces;
  Namespace environment; ///< What has been written to `os.environ`. None for a deleted variable.
  std::vector<Change> changes;
  Objects cycles; ///< Cells that may hold their own functions.
  bool dependsOnTarget = false;
  llvm::BumpPtrAllocator arena;
  llvm::UniqueStringSaver names{arena};
};

struct Module {
  bool isPrelude() const { return program == nullptr; }
  const SourceFile *file() const { return tree ? &tree->file : nullptr; }

  Program *program = nullptr;
  std::string name;
  std::string folder; ///< Holds the file, or for a package its submodules.
  bool isPackage = false;
  std::shared_ptr<const SyntaxTree> tree; ///< Null for a package with no `__init__.py`.
  bool isOnDisk = false;
  Namespace builtIn;                                        ///< Only of a module of the prelude.
  std::optional<llvm::DenseSet<llvm::StringRef>> mentioned; ///< The names in its expressions.
};

/// The built-in module of that dotted name, or null. Needs the host lock.
Module *findPreludeModule(llvm::StringRef name);

/// Whether running the module is seen to change anything outside it: its top level calls a function
/// for nothing but its effects, assigns into what it imports, or imports what it never uses.
bool reachesOut(Module &module);

/// A main file and all that it has imported. Needs the host lock.
class Program {
public:
  Program(std::shared_ptr<const SyntaxTree> tree, bool isOnDisk, SourceOptions options);
  /// The same program as it was loaded, with nothing run and no variable read by a kernel.
  std::unique_ptr<Program> restart() const;

  Module &main() { return *first; }
  const SourceOptions &options() const { return settings; }
  llvm::ArrayRef<std::unique_ptr<Module>> loaded() const { return modules; }
  World &world(const Target *target) { return worlds[target]; }

  /// These give null if there is no such module, and an error if it cannot be parsed.
  Result<Module *> findModule(Module &importer, llvm::StringRef path);
  Result<Module *> findSubmodule(Module &package, llvm::StringRef name);
  /// Whether there is a module of that undotted name. It reads no file.
  bool canFind(llvm::StringRef name) const;
  /// The packages around a module, outermost first.
  llvm::SmallVector<Module *> packagesOf(const Module &module);
  /// Whether `importer` would find `path` in its own package, or beside itself if it has none.
  bool isNear(const Module &importer, llvm::StringRef path) const;

  /// A variable of the process's environment as it was when the program was loaded.
  std::optional<std::string> variableAtLoad(llvm::StringRef name) const;
  /// A variable as it is now. This program keeps the first answer.
  std::optional<std::string> variableNow(llvm::StringRef name);
  /// Those that were set, with their values. Needs no lock.
  std::vector<std::pair<std::string, std::string>> variablesRead() const;
  /// One of those whose answer is no longer true, or else empty. Needs no lock.
  std::string_view findChangedVariable() const;

  /// The last `-D` for `name`. With no module, only an unqualified one counts, and with a
  /// built-in module only a qualified one.
  const std::string *findDefine(const Module *module, llvm::StringRef name) const;
  /// A define's value as an expression, or null if it is not one.
  const Expr *parseDefine(const std::string &value);

private:
  /// A list that only grows, at its head.
  struct Reading {
    std::string name;
    std::optional<std::string> value;
    std::unique_ptr<Reading> next;
  };

  Result<Module *> findIn(llvm::ArrayRef<std::string> folders, llvm::StringRef parent,
                          llvm::StringRef name);
  Result<Module *> load(const std::string &path, std::string name, bool isPackage);
  Result<Module *> loadText(const SourceText &given);

  SourceOptions settings;
  std::vector<std::string> roots;
  std::vector<std::unique_ptr<Module>> modules;
  Module *first; ///< Readable without the host lock.
  llvm::StringMap<Module *> byPath;
  llvm::StringMap<Module *> byQuery;
  llvm::StringMap<std::unique_ptr<SyntaxTree>> parsedDefines;
  llvm::StringMap<std::shared_ptr<const SyntaxTree>> trees; ///< By path.
  llvm::StringMap<std::string> environment;
  std::unique_ptr<Reading> readings;
  std::atomic<const Reading *> newestReading = nullptr;
  std::map<const Target *, World> worlds;
};

} // namespace nereid::frontend
