// A file holds a checksum of the rest, the compilation's key, the kernel's symbol on a line, and
// the cubin. It gets its name only once it is whole, so readers never meet one that is being
// written.
#include "runtime/cuda/cache.hpp"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>

#include "runtime/cuda/api.hpp"

namespace samebits::detail::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kHashDigits = 16;

// FNV-1a. Two keys with one hash only take turns in a file, since the key itself is compared.
std::string hash_of(std::string_view bytes) {
  unsigned long long hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  char digits[kHashDigits + 1];
  std::snprintf(digits, sizeof digits, "%016llx", hash);
  return digits;
}

// Empty if the environment names no home.
fs::path cache_folder() {
  constexpr std::pair<const char*, const char*> kChoices[] = {
      {"SAMEBITS_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "samebits"}, {"HOME", ".cache/samebits"}};
  for (const auto& [variable, below] : kChoices) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != 0) return fs::path(value) / below;
  }
  return {};
}

std::optional<Binary> read(const fs::path& file, const std::string& key) {
  std::ostringstream stream;
  stream << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string bytes = std::move(stream).str();
  const std::string_view rest = std::string_view(bytes).substr(std::min(kHashDigits, bytes.size()));
  if (!bytes.starts_with(hash_of(rest)) || !rest.starts_with(key)) return {};
  const std::size_t symbol_end = rest.find('\n', key.size());
  return Binary{std::string(rest.substr(key.size(), symbol_end - key.size())),
                std::string(rest.substr(symbol_end + 1))};
}

bool write(const fs::path& file, const std::string& key, const Binary& binary) {
  const std::string rest = key + binary.symbol + "\n" + binary.cubin;
  const fs::path draft = file.string() + "." + std::to_string(std::random_device()()) + ".draft";
  std::error_code failure;
  fs::create_directories(file.parent_path(), failure);
  std::ofstream stream(draft, std::ios::binary);
  stream << hash_of(rest) << rest;
  stream.close();
  if (stream) fs::rename(draft, file, failure);
  if (stream && !failure) return true;
  fs::remove(draft, failure);
  return false;
}

}  // namespace

CachedBinary cached_or_compiled(const KernelSource& source, int architecture) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return {compile(source, architecture), false};
  const std::string key = compilation_key(source, architecture);
  const fs::path file = folder / (hash_of(key) + ".kernel");
  if (auto binary = read(file, key)) return {std::move(*binary), true};
  Binary binary = compile(source, architecture);
  const bool written = write(file, key, binary);
  return {std::move(binary), written};
}

void precompile(const KernelSource& source, int architecture) {
  if (!cached_or_compiled(source, architecture).is_on_disk) {
    throw CudaError("cannot write to the kernel cache '" + cache_folder().string() +
                    "'; set SAMEBITS_CACHE_DIR to a folder that can be written");
  }
}

}  // namespace samebits::detail::cuda
