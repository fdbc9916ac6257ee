// The one list of what is compiled.
#pragma once

#include "ops/operations.hpp"

namespace samebits::detail {

/// An operation, and the input types that get kernels of their own. Every other input type is
/// served by the operation's general kernels, which convert at run time.
template <Operation Op_, class... Inputs>
struct Entry {
  using Op = Op_;
  using TunedInputs = Types<Inputs...>;
};

using Complex64 = Complex<float>;
using Complex128 = Complex<double>;

// Neighbours compile in different translation units, so the heavy entries stand together.
using Catalog = Types<Entry<Sum<uint64_t>, Bool, std::int8_t, std::uint8_t, std::int16_t,
                            std::uint16_t, std::int32_t, uint32_t, int64_t>,
                      Entry<NanMean<float>, Half, BFloat16, float>,  //
                      Entry<Sum<float>, Half, BFloat16, float>,      //
                      Entry<NanSum<float>, Half, BFloat16, float>,   //
                      Entry<Prod<float>, Half, BFloat16, float>,     //
                      Entry<Sum<double>, float, double>,             //
                      Entry<NanSum<double>, double>,                 //
                      Entry<NanMean<double>, double>,                //
                      Entry<Prod<double>, double>,                   //
                      Entry<Prod<uint64_t>, int64_t>,                //
                      Entry<Sum<Complex64>, Complex64>,              //
                      Entry<Sum<Complex128>, Complex128>,            //
                      Entry<NanSum<Complex64>>,                      //
                      Entry<NanSum<Complex128>>,                     //
                      Entry<NanMean<Complex64>>,                     //
                      Entry<NanMean<Complex128>>,                    //
                      Entry<ComplexProd<float>, Complex64>,          //
                      Entry<ComplexProd<double>>>;

/// Calls `visitor(entry, index)` for each entry; `index` is a std::integral_constant.
template <class List = Catalog, class Visitor>
void for_each_entry(Visitor visitor) {
  [&]<class... Entries>(Types<Entries...>) {
    (visitor(Entries{}, std::integral_constant<int, index_in<Entries>(List{})>{}), ...);
  }(List{});
}

}  // namespace samebits::detail
