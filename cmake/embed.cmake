# A script that writes OUTPUT, a C++ file with the texts of FILES. Each is named as it is included,
# which is by its path below src or include.
set(entries "")
foreach(file IN LISTS FILES)
  file(READ ${file} text)
  string(REGEX REPLACE "^(src|include)/" "" name ${file})
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
string(SHA256 digest "${entries}")
file(WRITE ${OUTPUT} "#include \"runtime/cuda/embedded.hpp\"
namespace samebits::detail::cuda {
static const EmbeddedFile kFiles[] = {\n${entries}};
std::span<const EmbeddedFile> embedded_files() { return kFiles; }
const char* embedded_digest() { return \"${digest}\"; }
}
")
