// The one list of operations. Dense, grouped, row-wise and partial calls all choose from it.
#pragma once

#include "ops/bracket.hpp"
#include "ops/extrema.hpp"
#include "ops/integer_mean.hpp"
#include "ops/logic.hpp"
#include "ops/masked.hpp"
#include "ops/moments.hpp"
#include "ops/norms.hpp"
#include "ops/skipping.hpp"
#include "ops/sums.hpp"

namespace samebits::detail {

/// A family is the operations that differ only in their accumulator type. recipes.cpp says which
/// family each reduction uses.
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
  nan_prod,
  nan_lowest,
  nan_first_highest,
  nan_moments,
  average,
  bracket,
};

/// An operation that is rarely used gets no vector code on the CPU, to keep the build short.
enum class CpuLoops : std::uint8_t { vector, scalar, none };
inline constexpr CpuLoops kRare = CpuLoops::scalar, kGpuOnly = CpuLoops::none;

template <Family F, Operation Op_, CpuLoops Loops = CpuLoops::vector>
struct Entry {
  static constexpr Family family = F;
  static constexpr CpuLoops cpu_loops = Loops;
  using Op = Op_;
};

// Entry i has its CPU loops compiled in translation unit i % kLoopUnits. Keeping entries of like
// compile time together therefore balances the build.
using Catalog = Types<Entry<Family::moments, Moments<float>>,                             //
                      Entry<Family::moments, Moments<double>>,                            //
                      Entry<Family::moments, Moments<float, Complex64>>,                  //
                      Entry<Family::moments, Moments<double, Complex128>>,                //
                      Entry<Family::logsumexp, LogSumExp<float>>,                         //
                      Entry<Family::logsumexp, LogSumExp<double>>,                        //
                      Entry<Family::powers, SumOfPowers<float>>,                          //
                      Entry<Family::powers, SumOfPowers<double>>,                         //
                      Entry<Family::sum, Sum<float>>,                                     //
                      Entry<Family::sum, Sum<double>>,                                    //
                      Entry<Family::sum, Sum<uint64_t>>,                                  //
                      Entry<Family::sum, Sum<Complex64>>,                                 //
                      Entry<Family::sum, Sum<Complex128>>,                                //
                      Entry<Family::nansum, NanSum<float>>,                               //
                      Entry<Family::nansum, NanSum<double>>,                              //
                      Entry<Family::nansum, NanSum<Complex64>>,                           //
                      Entry<Family::nansum, NanSum<Complex128>>,                          //
                      Entry<Family::nanmean, NanMean<float>>,                             //
                      Entry<Family::nanmean, NanMean<double>>,                            //
                      Entry<Family::nanmean, NanMean<Complex64>>,                         //
                      Entry<Family::nanmean, NanMean<Complex128>>,                        //
                      Entry<Family::integer_mean, IntegerMean>,                           //
                      Entry<Family::prod, Prod<float>>,                                   //
                      Entry<Family::prod, Prod<double>>,                                  //
                      Entry<Family::prod, Prod<uint64_t>>,                                //
                      Entry<Family::prod, ComplexProd<float>>,                            //
                      Entry<Family::prod, ComplexProd<double>>,                           //
                      Entry<Family::lowest, Lowest<float>>,                               //
                      Entry<Family::lowest, Lowest<double>>,                              //
                      Entry<Family::lowest, Lowest<uint64_t>>,                            //
                      Entry<Family::range, Range<float>>,                                 //
                      Entry<Family::range, Range<double>>,                                //
                      Entry<Family::range, Range<uint64_t>>,                              //
                      Entry<Family::first_highest, FirstHighest<float>>,                  //
                      Entry<Family::first_highest, FirstHighest<double>>,                 //
                      Entry<Family::first_highest, FirstHighest<uint64_t>>,               //
                      Entry<Family::count, Count<float>>,                                 //
                      Entry<Family::count, Count<double>>,                                //
                      Entry<Family::count, Count<uint64_t>>,                              //
                      Entry<Family::bit_or, Bitwise<false>>,                              //
                      Entry<Family::bit_xor, Bitwise<true>>,                              //
                      Entry<Family::absolute_sum, AbsoluteSum<float>>,                    //
                      Entry<Family::absolute_sum, AbsoluteSum<double>>,                   //
                      Entry<Family::squares, SumOfSquares<float>>,                        //
                      Entry<Family::squares, SumOfSquares<double>>,                       //
                      Entry<Family::nan_first_highest, FirstHighest<float, true>>,        //
                      Entry<Family::nan_first_highest, FirstHighest<double, true>>,       //
                      Entry<Family::nan_moments, NanMoments<float>>,                      //
                      Entry<Family::nan_moments, NanMoments<double>>,                     //
                      Entry<Family::nan_lowest, Lowest<float, true>>,                     //
                      Entry<Family::nan_lowest, Lowest<double, true>>,                    //
                      Entry<Family::nan_prod, NanProd<Prod<float>>>,                      //
                      Entry<Family::nan_prod, NanProd<Prod<double>>>,                     //
                      Entry<Family::average, Average<float>>,                             //
                      Entry<Family::average, Average<double>>,                            //
                      Entry<Family::nan_prod, NanProd<ComplexProd<float>>, kRare>,        //
                      Entry<Family::nan_prod, NanProd<ComplexProd<double>>, kRare>,       //
                      Entry<Family::nan_moments, NanMoments<float, Complex64>, kRare>,    //
                      Entry<Family::nan_moments, NanMoments<double, Complex128>, kRare>,  //
                      Entry<Family::bracket, Bracket<float>, kGpuOnly>,                   //
                      Entry<Family::bracket, Bracket<double>, kGpuOnly>,                  //
                      Entry<Family::bracket, Bracket<Complex64>, kGpuOnly>,               //
                      Entry<Family::bracket, Bracket<Complex128>, kGpuOnly>>;

template <class... Ts>
constexpr int size_of_list(Types<Ts...> /*list*/) {
  return sizeof...(Ts);
}
inline constexpr int kCatalogSize = size_of_list(Catalog{});

}  // namespace samebits::detail
