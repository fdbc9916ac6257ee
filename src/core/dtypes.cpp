// Looks up the traits of a dtype, and checks that the lists of dtypes agree.
#include "core/dtypes.hpp"

#include <iterator>

#include "samebits/samebits.hpp"

namespace samebits {
namespace detail {
namespace {

template <class... Ts>
constexpr bool lists_agree(Types<Ts...> /*types*/) {
  return sizeof...(Ts) == std::size(kDTypes) &&
         ((kDTypes[static_cast<int>(kDTypeOf<Ts>)].dtype == kDTypeOf<Ts> &&
           kDTypes[static_cast<int>(kDTypeOf<Ts>)].bytes == sizeof(Ts)) &&
          ...);
}
static_assert(lists_agree(AllTypes{}), "DType, AllTypes and kDTypes must list the same types");

bool is_known(DType dtype) { return static_cast<std::size_t>(dtype) < std::size(kDTypes); }

[[noreturn]] __attribute__((noinline)) void refuse_unknown(DType dtype) {
  throw DTypeError("unknown dtype " + std::to_string(static_cast<int>(dtype)));
}

}  // namespace

const DTypeTraits& traits_of(DType dtype) {
  if (!is_known(dtype)) refuse_unknown(dtype);
  return kDTypes[static_cast<int>(dtype)];
}

}  // namespace detail

int size_of(DType dtype) { return detail::traits_of(dtype).bytes; }

const char* name_of(DType dtype) {
  return detail::is_known(dtype) ? detail::traits_of(dtype).name : "unknown";
}

}  // namespace samebits
