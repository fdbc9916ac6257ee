// The one list of what is compiled.
#pragma once

#include "ops/extrema.hpp"
#include "ops/fields.hpp"
#include "ops/integer_mean.hpp"
#include "ops/logic.hpp"
#include "ops/moments.hpp"
#include "ops/norms.hpp"
#include "ops/sums.hpp"

namespace samebits::detail {

/// Operations that differ only in their accumulator. plan/recipes.cpp says which reduction is
/// which.
enum class Family : std::uint8_t {
  sum,
  nansum,
  nanmean,
  prod,
  lowest,
  range,
  first_highest,
  count,
  bit_or,
  bit_xor,
  moments,
  absolute_sum,
  squares,
  powers,
  logsumexp,
  integer_mean,
};

/// An operation, and the input types that get kernels of their own. Every other input type is
/// served by the operation's general kernels, which convert at run time.
template <Family F, Operation Op_, class... Inputs>
struct Entry {
  static constexpr Family family = F;
  using Op = Op_;
  using TunedInputs = Types<Inputs...>;
  static_assert(!kHasPadding<typename Op::State>, "a stored part would hold unwritten bytes");
};

template <Family F, template <class> class Op>
using OfFloats = Entry<F, Op<float>, Half, BFloat16, float>;
template <Family F, template <class> class Op>
using OfDoubles = Entry<F, Op<double>, double>;
template <Family F, class Op, class... Narrow>
using OfIntegers = Entry<F, Op, Narrow..., std::int32_t, int64_t>;
template <class Real>
using RealMoments = Moments<Real>;
template <class Real>
using SquaresOf = SumOfSquares<Real>;

using Complex64 = Complex<float>;
using Complex128 = Complex<double>;

// Neighbours compile in different translation units, so the heavy entries stand together.
using Catalog = Types<OfIntegers<Family::sum, Sum<uint64_t>, Bool, std::int8_t, std::uint8_t,
                                 std::int16_t, std::uint16_t, uint32_t>,
                      OfFloats<Family::nanmean, NanMean>,                          //
                      OfFloats<Family::sum, Sum>,                                  //
                      OfFloats<Family::nansum, NanSum>,                            //
                      OfFloats<Family::prod, Prod>,                                //
                      OfFloats<Family::lowest, Lowest>,                            //
                      OfFloats<Family::range, Range>,                              //
                      OfFloats<Family::first_highest, FirstHighest>,               //
                      OfFloats<Family::count, Count>,                              //
                      OfFloats<Family::moments, RealMoments>,                      //
                      OfFloats<Family::absolute_sum, AbsoluteSum>,                 //
                      OfFloats<Family::squares, SquaresOf>,                        //
                      OfFloats<Family::logsumexp, LogSumExp>,                      //
                      OfIntegers<Family::lowest, Lowest<uint64_t>, std::uint8_t>,  //
                      OfIntegers<Family::count, Count<uint64_t>, Bool>,            //
                      OfIntegers<Family::first_highest, FirstHighest<uint64_t>>,   //
                      OfIntegers<Family::range, Range<uint64_t>>,                  //
                      OfIntegers<Family::bit_or, Bitwise<false>>,                  //
                      OfIntegers<Family::bit_xor, Bitwise<true>>,                  //
                      Entry<Family::sum, Sum<double>, float, double>,              //
                      OfDoubles<Family::nansum, NanSum>,                           //
                      OfDoubles<Family::nanmean, NanMean>,                         //
                      OfDoubles<Family::prod, Prod>,                               //
                      OfDoubles<Family::lowest, Lowest>,                           //
                      OfDoubles<Family::range, Range>,                             //
                      OfDoubles<Family::first_highest, FirstHighest>,              //
                      OfDoubles<Family::count, Count>,                             //
                      OfDoubles<Family::moments, RealMoments>,                     //
                      OfDoubles<Family::absolute_sum, AbsoluteSum>,                //
                      OfDoubles<Family::squares, SquaresOf>,                       //
                      OfDoubles<Family::logsumexp, LogSumExp>,                     //
                      Entry<Family::prod, Prod<uint64_t>, int64_t>,                //
                      Entry<Family::sum, Sum<Complex64>, Complex64>,               //
                      Entry<Family::sum, Sum<Complex128>, Complex128>,             //
                      Entry<Family::prod, ComplexProd<float>, Complex64>,          //
                      Entry<Family::prod, ComplexProd<double>>,                    //
                      Entry<Family::nansum, NanSum<Complex64>>,                    //
                      Entry<Family::nansum, NanSum<Complex128>>,                   //
                      Entry<Family::nanmean, NanMean<Complex64>>,                  //
                      Entry<Family::nanmean, NanMean<Complex128>>,                 //
                      Entry<Family::moments, Moments<float, Complex64>>,           //
                      Entry<Family::moments, Moments<double, Complex128>>,         //
                      Entry<Family::powers, SumOfPowers<float>>,                   //
                      Entry<Family::powers, SumOfPowers<double>>,                  //
                      OfIntegers<Family::integer_mean, IntegerMean, uint32_t>>;

/// Calls `visitor(entry, index)` for each entry; `index` is a std::integral_constant.
template <class List = Catalog, class Visitor>
void for_each_entry(Visitor visitor) {
  [&]<class... Entries>(Types<Entries...>) {
    (visitor(Entries{}, std::integral_constant<int, index_in<Entries>(List{})>{}), ...);
  }(List{});
}

}  // namespace samebits::detail
