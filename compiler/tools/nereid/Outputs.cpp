#include "compiler/tools/nereid/Outputs.h"

#include "compiler/jit/Files.h"
#include "compiler/tools/nereid/Commands.h"
#include "compiler/tools/nereid/Text.h"

#include <filesystem>
#include <list>
#include <unistd.h>

namespace nereid::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStandardOutput = "-";

/// A pipe or a device, which is written to and not replaced.
bool isStream(const std::string &path) {
  std::error_code error;
  return path == kStandardOutput || fs::is_other(path, error);
}

/// Where the links lead, even if nothing is there yet.
fs::path placeOf(const std::string &path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path place = fs::absolute(path, error);
  for (int i = 0; i < kMostLinks && fs::is_symlink(place, error); ++i)
    place = place.parent_path() / fs::read_symlink(place, error);
  fs::path canonical = fs::weakly_canonical(place, error);
  return error ? place : canonical;
}

bool isSameFile(const std::string &a, const std::string &b) {
  std::error_code error;
  return fs::equivalent(a, b, error) || placeOf(a) == placeOf(b);
}

/// A file's new contents, which are removed unless they are moved into its place.
class Draft {
public:
  Draft(std::string path, size_t number)
      : path(std::move(path)), place(placeOf(this->path)),
        draft(place.parent_path() / concat(".nereid-", ::getpid(), "-", number)) {}
  Draft(const Draft &) = delete;
  ~Draft() {
    std::error_code error;
    fs::remove(draft, error);
  }

  Status write(std::string_view bytes) const {
    std::error_code error;
    fs::file_status old = fs::status(place, error);
    if (fs::is_directory(old))
      return failure(std::make_error_code(std::errc::is_a_directory).message());
    if (old.type() == fs::file_type::none)
      return failure(error.message());
    if (Status status = jit::replaceFile(draft, bytes); !status) {
      const std::string &message = status.error().message();
      return failure(message.substr(message.rfind(": ") + 2));
    }
    if (fs::exists(old))
      fs::permissions(draft, old.permissions(), error);
    return {};
  }

  Status moveIn() const {
    std::error_code error;
    fs::rename(draft, place, error);
    return error ? failure(error.message()) : Status();
  }

private:
  Error failure(const std::string &why) const {
    return Error("cannot write '" + path + "': " + why);
  }

  std::string path;
  fs::path place, draft;
};

} // namespace

std::string tuningFileOf(const CommandLine &line) {
  const char *named = std::getenv("NEREID_TUNING_FILE");
  return line.module.tuningFile.empty() && named ? named : line.module.tuningFile;
}

Outputs::Outputs(const CommandLine &line) : inputs(line.files) {
  if (std::string tuning = tuningFileOf(line); !tuning.empty())
    inputs.push_back(std::move(tuning));
}

void Outputs::protect(std::span<const std::string> paths) {
  inputs.insert(inputs.end(), paths.begin(), paths.end());
}

void Outputs::add(std::string path, std::string bytes) {
  files.emplace_back(path.empty() ? std::string(kStandardOutput) : std::move(path),
                     std::move(bytes));
}

Status Outputs::check() const {
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string &path = files[i].first;
    bool isFile = !isStream(path);
    for (const auto &[earlier, bytes] : std::span(files).first(i))
      if (isFile ? isSameFile(path, earlier) : path == kStandardOutput && path == earlier)
        return Error("two outputs go to '" + path + "'");
    if (!isFile)
      continue;
    for (const std::string &input : inputs)
      if (isSameFile(path, input))
        return Error("'" + path + "' is one of the inputs, so it is not overwritten");
    // An import that the kernel did not need was never read.
    if (std::error_code error; placeOf(path).extension() == ".py" && fs::exists(path, error))
      return Error("'" + path + "' is Python source, so it is not overwritten");
  }
  return {};
}

Status Outputs::write() const {
  if (Status status = check(); !status)
    return status;
  std::list<Draft> drafts;
  for (const auto &[path, bytes] : files)
    if (!isStream(path))
      if (Status status = drafts.emplace_back(path, drafts.size()).write(bytes); !status)
        return status;
  for (const auto &[path, bytes] : files) {
    if (path == kStandardOutput)
      print(bytes);
    else if (isStream(path))
      if (Status status = jit::replaceFile(path, bytes); !status)
        return status;
  }
  for (const Draft &draft : drafts)
    if (Status status = draft.moveIn(); !status)
      return status;
  return {};
}

} // namespace nereid::cli
